//! Parsing and running `ALTER TABLE`, in the forms that Spark has for Iceberg tables.

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::DataFrame;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::ObjectName;
use datafusion::sql::sqlparser::tokenizer::Token;
use growler::{Alter, ErrorKind, PartitionField, PartitionSpec, Table, TableMetadata, Transform};

use super::tokens::{split_list, to_text};
use super::{Session, Tokens};
use crate::error::External;

const FORMS: &str = "ADD, DROP, RENAME or ALTER COLUMN; ADD, DROP or REPLACE PARTITION FIELD; SET PARTITIONED BY; \
    WRITE ORDERED BY or UNORDERED; SET IDENTIFIER FIELDS; SET or UNSET TBLPROPERTIES; and RENAME TO";

/// Runs the statement, whose tokens start after `ALTER TABLE`.
pub(super) async fn run(
    mut tokens: Tokens,
    session: &Session,
    state: &SessionState,
) -> Result<DataFrame> {
    let tolerated = tokens.eat("IF EXISTS").then_some(ErrorKind::NotFound);
    tokens.list.pop_if(|last| last.token == Token::SemiColon);
    let address = |name: ObjectName| {
        let name = object_name_to_table_reference(
            name,
            state.config_options().sql_parser.enable_ident_normalization,
        )?;
        session
            .address(state, &name)
            .ok_or_else(|| plan_datafusion_err!("{name} is a view, or in another catalog"))
    };
    let own = address(tokens.take(0, |parser| parser.parse_object_name(false))?)?;
    if tokens.eat("RENAME TO") {
        let new = address(tokens.take(0, |parser| parser.parse_object_name(false))?)?;
        expect_end(&tokens)?;
        let Some(catalog) = session.catalog.growler_catalog() else {
            return plan_err!("only a catalog's table can be renamed");
        };
        return session.empty_result(catalog.rename_table(&own, &new).await, tolerated);
    }
    let table = match Table::open_with(own, session.catalog.options()).await {
        Ok(table) => table,
        failed => return session.empty_result(failed, tolerated),
    };
    // Commit through the scan's transaction, which fails if another writer has changed the
    // partition spec that these changes build on.
    let scan = table.scan();
    let changes = changes(&mut tokens, scan.table_metadata())?;
    expect_end(&tokens)?;
    let mut transaction = scan.transaction().external()?;
    transaction.alter(changes).await.external()?;
    session.empty_result(transaction.commit().await, None)
}

fn changes(tokens: &mut Tokens, table: &TableMetadata) -> Result<Alter> {
    let none = Alter::new();
    let eat_any = |tokens: &mut Tokens, phrases: &[&str]| phrases.iter().any(|it| tokens.eat(it));
    Ok(if tokens.eat("ADD PARTITION FIELD") {
        repartition(table, None, Some(rest(tokens)))?
    } else if tokens.eat("DROP PARTITION FIELD") {
        repartition(table, Some(rest(tokens)), None)?
    } else if tokens.eat("REPLACE PARTITION FIELD") {
        let Some(with) = (0..tokens.list.len()).find(|at| tokens.has(*at, "WITH")) else {
            return plan_err!("REPLACE PARTITION FIELD needs WITH");
        };
        let all = take_all(tokens);
        repartition(table, Some(to_text(&all[..with])), Some(to_text(&all[with + 1..])))?
    } else if tokens.eat("SET PARTITIONED BY") {
        none.partition_by(to_text(&tokens.take_group("the partitioning")?))
    } else if eat_any(tokens, &["WRITE ORDERED BY", "SET SORTED BY"]) {
        none.sort_by(list(tokens)?.join(", "))
    } else if tokens.eat("WRITE UNORDERED") {
        none.sort_by("")
    } else if tokens.eat("SET IDENTIFIER FIELDS") {
        none.identifier_fields(list(tokens)?)
    } else if tokens.eat("DROP IDENTIFIER FIELDS") {
        let schema = table.schema();
        let mut ids = schema.identifier_field_ids().to_vec();
        for name in list(tokens)? {
            let id = schema.column(&name).external()?.field.id;
            ids.retain(|it| *it != id);
        }
        none.identifier_fields(
            ids.into_iter().filter_map(|id| Some(schema.column_by_id(id)?.quoted_name())),
        )
    } else if tokens.eat("SET TBLPROPERTIES") {
        tokens
            .take_properties()?
            .into_iter()
            .fold(none, |all, (key, value)| all.set_property(key, value))
    } else if eat_any(tokens, &["UNSET TBLPROPERTIES IF EXISTS", "UNSET TBLPROPERTIES"]) {
        let keys = tokens.take_group("the keys")?;
        split_list(&keys).try_fold(none, |all, key| match key {
            [Token::SingleQuotedString(key)] => Ok(all.unset_property(key)),
            _ => plan_err!("a property's key goes in single quotes"),
        })?
    } else if eat_any(tokens, &["ADD COLUMNS", "ADD COLUMN", "ADD"]) {
        let may_exist = tokens.eat("IF NOT EXISTS");
        let definitions = if *tokens.get(0) == Token::LParen {
            tokens.take_group("the columns")?
        } else {
            take_all(tokens)
        };
        split_list(&definitions).try_fold(none, |all, it| add_column(all, it, may_exist, table))?
    } else if eat_any(tokens, &["DROP COLUMNS", "DROP COLUMN", "DROP"]) {
        let may_lack = tokens.eat("IF EXISTS");
        let names = list(tokens)?.into_iter();
        names
            .filter(|it| !may_lack || table.schema().column(it).is_ok())
            .fold(none, Alter::drop_column)
    } else if eat_any(tokens, &["RENAME COLUMN", "RENAME"]) {
        let name = path(tokens)?;
        match (tokens.eat("TO"), &take_all(tokens)[..]) {
            (true, [Token::Word(new)]) if new.quote_style.is_some() => {
                none.rename_column(name, &new.value)
            }
            (true, [Token::Word(new)]) => none.rename_column(name, new.value.to_lowercase()),
            _ => return plan_err!("RENAME COLUMN needs TO and one name"),
        }
    } else if eat_any(tokens, &["ALTER COLUMN", "ALTER"]) {
        alter_column(path(tokens)?, tokens)?
    } else {
        return plan_err!("ALTER TABLE takes {FORMS}, but not `{}`", tokens.get(0));
    })
}

fn add_column(
    all: Alter,
    definition: &[Token],
    may_exist: bool,
    table: &TableMetadata,
) -> Result<Alter> {
    let is_word = |token: &Token, word: &str| to_text(std::slice::from_ref(token)) == word;
    let dots = definition.iter().skip(1).step_by(2).take_while(|it| **it == Token::Period).count();
    let name = to_text(definition.get(..=2 * dots).unwrap_or(definition));
    Ok(match definition {
        _ if may_exist && table.schema().column(&name).is_ok() => all,
        [column @ .., first] if is_word(first, "first") => {
            all.add_column(to_text(column)).move_column(name, None)
        }
        [column @ .., after, other] if column.len() > 1 && is_word(after, "after") => {
            let Token::Word(other) = other else { return plan_err!("AFTER needs a column's name") };
            all.add_column(to_text(column)).move_column(name, Some(&other.value))
        }
        _ => all.add_column(to_text(definition)),
    })
}

fn alter_column(name: String, tokens: &mut Tokens) -> Result<Alter> {
    let none = Alter::new();
    Ok(if tokens.eat("TYPE") || tokens.eat("SET DATA TYPE") {
        none.widen_column(name, rest(tokens))
    } else if tokens.eat("DROP NOT NULL") {
        none.make_optional(name)
    } else if tokens.eat("DROP DEFAULT") {
        none.set_default(name, None)
    } else if tokens.eat("SET DEFAULT") {
        match &take_all(tokens)[..] {
            [Token::SingleQuotedString(text)] => none.set_default(name, Some(text)),
            [Token::Minus, number @ Token::Number(..)] => {
                none.set_default(name, Some(&format!("-{number}")))
            }
            [null] if null.to_string().eq_ignore_ascii_case("null") => none.set_default(name, None),
            [bare] => none.set_default(name, Some(&bare.to_string())),
            _ => return plan_err!("a default is a number, a boolean or text in single quotes"),
        }
    } else if tokens.eat("FIRST") {
        none.move_column(name, None)
    } else if tokens.eat("AFTER") {
        let other = tokens.take(0, |parser| parser.parse_identifier())?;
        none.move_column(name, Some(&other.value))
    } else {
        return plan_err!(
            "ALTER COLUMN takes TYPE, DROP NOT NULL, SET DEFAULT, DROP DEFAULT, FIRST or AFTER"
        );
    })
}

/// Returns a change to the current partition spec that removes the field `old` and adds the term
/// `new`. `old` is a field's name, or a term such as `day(ts)`.
fn repartition(table: &TableMetadata, old: Option<String>, new: Option<String>) -> Result<Alter> {
    let schema = table.schema();
    let fields =
        Vec::from_iter(table.spec().fields.iter().filter(|it| it.transform != Transform::Void));
    let mut terms = Vec::from_iter(fields.iter().map(|it| it.describe(schema)));
    let mut place = terms.len();
    if let Some(old) = old {
        let described = PartitionSpec::parse(&old, schema).map(|it| it.fields).unwrap_or_default();
        let is_meant = |field: &&PartitionField| {
            field.name.eq_ignore_ascii_case(old.trim_matches('"'))
                || described
                    .iter()
                    .any(|it| (it.source_id, &it.transform) == (field.source_id, &field.transform))
        };
        place = fields.iter().position(is_meant).ok_or_else(|| {
            plan_datafusion_err!("`{old}` is not among the partition fields ({})", terms.join(", "))
        })?;
        terms.remove(place);
    }
    terms.splice(place..place, new);
    Ok(Alter::new().partition_by(terms.join(", ")))
}

fn take_all(tokens: &mut Tokens) -> Vec<Token> {
    tokens.list.drain(..).map(|it| it.token).collect()
}

fn rest(tokens: &mut Tokens) -> String {
    to_text(&take_all(tokens))
}

/// Takes the items of a list, which may be in parentheses.
fn list(tokens: &mut Tokens) -> Result<Vec<String>> {
    let all = if *tokens.get(0) == Token::LParen {
        tokens.take_group("the list")?
    } else {
        take_all(tokens)
    };
    Ok(split_list(&all).map(to_text).collect())
}

/// Takes a column's name, which may have several parts.
fn path(tokens: &mut Tokens) -> Result<String> {
    let dots = (1..).step_by(2).take_while(|at| *tokens.get(*at) == Token::Period).count();
    match tokens.get(2 * dots) {
        Token::Word(_) => {
            Ok(to_text(&Vec::from_iter(tokens.list.drain(..=2 * dots).map(|it| it.token))))
        }
        other => plan_err!("expected a column's name, but found `{other}`"),
    }
}

fn expect_end(tokens: &Tokens) -> Result<()> {
    match tokens.get(0) {
        Token::EOF => Ok(()),
        extra => plan_err!("expected the end of ALTER TABLE, but found `{extra}`"),
    }
}
