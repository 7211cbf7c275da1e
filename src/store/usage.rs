//! The running sums of usage, and the budgets that they are held against.

use jiff::civil::Date;
use jiff::tz::Offset;
use rusqlite::{Connection, Row, params_from_iter};
use strum::VariantArray;

use super::Tx;
use super::columns::Fetch;
use super::paging::page;
use crate::config::Budgets;
use crate::error::{Code, Result};
use crate::records::{Account, COST_DECIMALS, Grouping, Page, Paging, Payer, Usage, UsageQuery, UsageSum};
use crate::streams::Notice;

const ALL_TIME: &str = "";

fn read(row: &Row) -> rusqlite::Result<Usage> {
    let tokens = |column| row.get(column).map(i64::cast_unsigned);
    Ok(Usage {
        input_tokens: tokens("input_tokens")?,
        output_tokens: tokens("output_tokens")?,
        cache_read_tokens: tokens("cache_read_tokens")?,
        cache_write_tokens: tokens("cache_write_tokens")?,
        cost_usd: row.get("cost_usd")?,
        premium_requests: row.get("premium_requests")?,
    })
}

fn today(tx: &Tx) -> Date {
    Offset::UTC.to_datetime(tx.now).date()
}

/// Adds one model call to each of the payer's accounts, for today and for all time.
pub fn add(tx: &mut Tx, payer: &Payer, usage: Usage) -> Result<()> {
    let sql = "INSERT INTO usage VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, round(?8, ?10), ?9)
               ON CONFLICT DO UPDATE SET
                   input_tokens = input_tokens + ?4, output_tokens = output_tokens + ?5,
                   cache_read_tokens = cache_read_tokens + ?6, cache_write_tokens = cache_write_tokens + ?7,
                   cost_usd = round(cost_usd + ?8, ?10), premium_requests = round(premium_requests + ?9, ?10)";
    // The counts are a provider's word. An absurd one must not overflow sums that everyone shares.
    let [input, output, read, written] =
        [usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens]
            .map(|tokens| u32::try_from(tokens).unwrap_or(u32::MAX));
    let (today, Usage { cost_usd, premium_requests, .. }) = (today(tx).to_string(), usage);
    for &account in Account::VARIANTS {
        for day in [&today, ALL_TIME] {
            let (kind, id) = (<&str>::from(account), payer.id(account));
            tx.run(sql, (kind, id, day, input, output, read, written, cost_usd, premium_requests, COST_DECIMALS))?;
        }
    }
    tx.announce(Notice::Used(usage));
    Ok(())
}

/// Newest first, by first use.
pub fn sums(connection: &Connection, query: &UsageQuery, paging: Paging) -> Result<Page<UsageSum>> {
    let (account, key_column) = match query.by {
        Grouping::Session => (Account::Session, "id"),
        Grouping::Agent => (Account::Agent, "id"),
        Grouping::Person => (Account::Person, "id"),
        Grouping::Day => (Account::Service, "day"),
    };
    let days = match query.day {
        Some(day) => ("day =", day.to_string()),
        None if query.by == Grouping::Day => ("day >", ALL_TIME.into()),
        None => ("day =", ALL_TIME.into()),
    };
    let key_is = format!("{key_column} =");
    let mut filters = vec![("account =", <&str>::from(account).to_owned()), days];
    filters.extend(query.key.clone().map(|key| (key_is.as_str(), key)));
    filters.extend(paging.after.map(|after| ("ordinal <", after.to_string())));
    let (tests, values): (Vec<_>, Vec<_>) =
        filters.into_iter().map(|(test, value)| (format!("{test} ?"), value)).unzip();
    let sql = format!("SELECT * FROM usage WHERE {} ORDER BY ordinal DESC", tests.join(" AND "));
    page(connection, &sql, params_from_iter(values), paging, |row| {
        Ok(UsageSum { key: row.get(key_column)?, usage: read(row)? })
    })
}

/// Fails with the name of the first budget that this payer has spent.
pub fn check_budgets(tx: &Tx, budgets: &Budgets, payer: &Payer) -> Result<()> {
    for (name, budget) in budgets {
        let Some(account) = budget.account(payer) else { continue };
        let today = today(tx);
        let (first, last) = budget.since(today).map(|first| (first.to_string(), today.to_string())).unwrap_or_default();
        let sql = "SELECT * FROM usage WHERE account = ? AND id = ? AND day BETWEEN ? AND ?";
        let mut used = Usage::default();
        tx.all(sql, (<&str>::from(account), payer.id(account), first, last), read)?
            .into_iter()
            .for_each(|day| used += day);
        if let Some(how) = budget.spent_by(used) {
            return Err(Code::BudgetSpent.because(format!("the budget {name:?} is spent: {how}")));
        }
    }
    Ok(())
}
