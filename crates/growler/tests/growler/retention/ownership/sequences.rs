//! Random sequences of commands against a model: each name has the rows that were committed under
//! it or before it was registered. `GROWLER_SEEDS` sets how many sequences are run.

use fastrand::Rng;
use growler::{ErrorKind, Result, Table};

use super::{Lake, NOW, data_files, file_of, forget_origin};
use crate::support::{ids, numbered};

const STEPS: usize = 40;

/// What the model knows of one name.
#[derive(Clone, Debug)]
struct Name {
    /// The catalog that has the name; none for a folder table.
    catalog: Option<usize>,
    /// The table's name in the catalog, or its folder.
    text: String,
    rows: Vec<i64>,
    /// Whether the name was registered without a record in the table's folder.
    is_unrecorded: bool,
}

/// One table, and all that has been done to it.
struct Run {
    lake: Lake,
    rng: Rng,
    names: Vec<Name>,
    /// Whether another program has changed a catalog, so that Growler may rightly be in doubt.
    is_in_doubt: bool,
    counter: i64,
    stops: usize,
    sweeps: usize,
}

impl Run {
    async fn new(seed: u64) -> Self {
        let lake = Lake::new().await;
        let mut rng = Rng::with_seed(seed);
        let catalog = rng.bool().then_some(0);
        let (text, create) = match catalog {
            Some(_) => ("a.t".to_owned(), lake.catalogs[0].create_table("a.t", "id long")),
            None => {
                (lake.path("t").display().to_string(), Table::create(lake.path("t"), "id long"))
            }
        };
        let create = create.property("write.metadata.previous-versions-max", rng.u8(1..4));
        let table = create.await.unwrap();
        if rng.u8(0..3) == 0 {
            forget_origin(&table).await;
        }
        let names = vec![Name { catalog, text, rows: Vec::new(), is_unrecorded: false }];
        Self { lake, rng, names, is_in_doubt: false, counter: 0, stops: 0, sweeps: 0 }
    }

    async fn open(&self, name: &Name) -> Result<Table> {
        match name.catalog {
            Some(catalog) => self.lake.catalogs[catalog].open_table(&name.text).await,
            None => Table::open(&name.text).await,
        }
    }

    fn next_number(&mut self) -> i64 {
        self.counter += 1;
        self.counter
    }

    /// A name that is free, for the table as `source` has it.
    fn new_name(&mut self, source: &Name) -> (usize, Name) {
        let catalog = self.rng.usize(0..3);
        let text = format!("a.t{}", self.next_number());
        let rows = source.rows.clone();
        (catalog, Name { catalog: Some(catalog), text, rows, is_unrecorded: false })
    }

    fn has_name_in(&self, catalog: usize) -> bool {
        self.names.iter().any(|name| name.catalog == Some(catalog))
    }

    async fn append(&mut self, index: usize) {
        let id = self.next_number();
        self.open(&self.names[index]).await.unwrap().append(numbered([id])).await.unwrap();
        self.names[index].rows.push(id);
    }

    /// Runs one command under one of the names, and says which.
    async fn step(&mut self) -> String {
        let index = self.rng.usize(0..self.names.len());
        let name = self.names[index].clone();
        let table = self.open(&name).await.unwrap();
        let command = match (self.rng.u8(0..20), name.catalog) {
            (0..3, _) => {
                let id = self.next_number();
                table.overwrite("true", numbered([id])).await.unwrap();
                self.names[index].rows = vec![id];
                "overwrite"
            }
            (3, _) => {
                table.compact().all().await.unwrap();
                "compact"
            }
            (4..9, _) => {
                self.sweep(&table).await;
                "expire or clean"
            }
            (9, _) => {
                let (catalog, new) = self.new_name(&name);
                let copy = self.lake.copy(&table, &new.text);
                let refusal = self.lake.catalogs[catalog].register_table(&new.text, &copy).await;
                assert_eq!(refusal.unwrap_err().kind(), ErrorKind::ReadOnly);
                "register a copy"
            }
            (10..12, _) if !name.is_unrecorded => {
                self.register(&name, &file_of(&table)).await;
                "register"
            }
            (12..15, Some(catalog)) => {
                self.lake.catalogs[catalog].drop_table(&name.text).await.unwrap();
                self.names.remove(index);
                if self.names.is_empty() {
                    self.register(&name, &file_of(&table)).await;
                }
                "drop"
            }
            (15, Some(catalog)) => {
                let text = format!("a.t{}", self.next_number());
                self.lake.catalogs[catalog].rename_table(&name.text, &text).await.unwrap();
                self.names[index].text = text;
                "rename"
            }
            (16, Some(_)) => {
                let (catalog, new) = self.new_name(&name);
                self.lake.register_behind_growlers_back(catalog, &new.text, &file_of(&table)).await;
                self.names.push(Name { is_unrecorded: true, ..new });
                self.is_in_doubt = true;
                // Such a name leaves no trace until the two histories part.
                self.append(self.names.len() - 1).await;
                self.append(index).await;
                "register by another program"
            }
            (17, Some(catalog)) => {
                self.names.remove(index);
                for other in std::mem::replace(&mut self.names, vec![name.clone()]) {
                    self.lake.drop_behind_growlers_back(other.catalog.unwrap(), &other.text);
                }
                self.lake.catalogs[catalog].take_over_table(&name.text, None).await.unwrap();
                self.names[0].is_unrecorded = false;
                self.is_in_doubt = false;
                "take over"
            }
            _ => {
                self.append(index).await;
                "append"
            }
        };
        format!("{command} ({} in {:?})", name.text, name.catalog)
    }

    async fn register(&mut self, source: &Name, file: &str) {
        let (catalog, new) = self.new_name(source);
        let registered = self.lake.catalogs[catalog].register_table(&new.text, file).await;
        assert_eq!(registered.is_err(), self.has_name_in(catalog), "{registered:?}");
        if registered.is_ok() {
            self.names.retain(|name| name.catalog.is_some());
            self.names.push(new);
        }
    }

    /// A table with one name must free every file that it no longer needs.
    async fn sweep(&mut self, table: &Table) {
        let is_alone = self.names.len() == 1 && !self.is_in_doubt;
        let expired = table.expire().older_than(NOW).await.map(drop);
        let cleans = self.rng.bool();
        let cleaned = if cleans { table.clean().older_than(NOW).await.map(drop) } else { Ok(()) };
        match expired.and(cleaned) {
            Ok(()) => self.sweeps += 1,
            Err(error) => {
                assert!(!is_alone && error.to_string().contains("another name"), "{error}");
                self.stops += 1;
            }
        }
        if is_alone && cleans {
            assert_eq!(data_files(table), table.scan().plan().await.unwrap().tasks().len());
        }
    }
}

#[tokio::test]
async fn every_name_reads_its_rows_after_any_sequence_of_commands() {
    let seeds = std::env::var("GROWLER_SEEDS").map_or(12, |text| text.parse().unwrap());
    let mut stops = 0;
    let mut sweeps = 0;
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut run = Run::new(seed).await;
        for _ in 0..STEPS {
            println!("  {}", run.step().await);
            for name in &run.names {
                assert_eq!(ids(run.open(name).await.unwrap().scan()).await, name.rows, "{name:?}");
            }
        }
        (stops, sweeps) = (stops + run.stops, sweeps + run.sweeps);
    }
    assert!(stops > 0 && sweeps > stops, "{stops} runs stopped, and {sweeps} went on");
}
