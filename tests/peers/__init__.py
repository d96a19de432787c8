"""Growler and the implementations that it is compared with, each behind a small class."""
