//! The eight tables, as plain Parquet files and as Growler's.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use datafusion::arrow::array::RecordBatchReader;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::properties::WriterProperties;
use growler::Table;
use serde_json::{Value, json};
use tpchgen::generators as rows;
use tpchgen_arrow as batches;

use crate::Result;

/// With their partitioning.
pub(crate) const TABLES: [(&str, &str); 8] = [
    ("customer", ""),
    ("lineitem", "month(l_shipdate)"),
    ("nation", ""),
    ("orders", "month(o_orderdate)"),
    ("part", ""),
    ("partsupp", ""),
    ("region", ""),
    ("supplier", ""),
];

pub(crate) fn parquet_file(folder: &Path, table: &str) -> PathBuf {
    folder.join(format!("{table}.parquet"))
}

/// One file for each table, in generated order, and in Growler's own compression.
pub(crate) fn make_parquet(folder: &Path, scale: f64) -> Result<Value> {
    let generators: [Box<dyn RecordBatchReader>; 8] = [
        Box::new(batches::CustomerArrow::new(rows::CustomerGenerator::new(scale, 1, 1))),
        Box::new(batches::LineItemArrow::new(rows::LineItemGenerator::new(scale, 1, 1))),
        Box::new(batches::NationArrow::new(rows::NationGenerator::new(scale, 1, 1))),
        Box::new(batches::OrderArrow::new(rows::OrderGenerator::new(scale, 1, 1))),
        Box::new(batches::PartArrow::new(rows::PartGenerator::new(scale, 1, 1))),
        Box::new(batches::PartSuppArrow::new(rows::PartSuppGenerator::new(scale, 1, 1))),
        Box::new(batches::RegionArrow::new(rows::RegionGenerator::new(scale, 1, 1))),
        Box::new(batches::SupplierArrow::new(rows::SupplierGenerator::new(scale, 1, 1))),
    ];
    fs::create_dir_all(folder)?;
    let zstd = Compression::ZSTD(ZstdLevel::try_new(1)?);
    for ((name, _), generator) in TABLES.into_iter().zip(generators) {
        let properties = WriterProperties::builder().set_compression(zstd).build();
        let file = File::create(parquet_file(folder, name))?;
        let mut writer = ArrowWriter::try_new(file, generator.schema(), Some(properties))?;
        for batch in generator {
            writer.write(&batch?)?;
        }
        writer.close()?;
    }
    Ok(json!({}))
}

pub(crate) async fn make_tables(source: &Path, warehouse: &Path) -> Result<Value> {
    for (name, spec) in TABLES {
        let file = File::open(parquet_file(source, name))?;
        let rows = ParquetRecordBatchReaderBuilder::try_new(file)?.with_batch_size(32 << 10);
        let rows: Box<dyn RecordBatchReader + Send> = Box::new(rows.build()?);
        let table = Table::create(warehouse.join(name), rows.schema()).partition_by(spec).await?;
        table.append(rows).await?;
    }
    Ok(json!({}))
}
