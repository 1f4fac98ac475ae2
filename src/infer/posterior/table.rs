//! A posterior as rows: one for each number of the result, or one for each draw.

use super::columns::{WHOLE, each_column};
use super::diagnostics::{Examiner, Severity};
use super::{Posterior, rows_of_chain};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Array, Map, Text, VALUE_BYTES, Value, fields};

impl Posterior<'_> {
    /// The figures and the diagnostics of each number.
    pub fn table(self, meter: &mut Meter) -> Result<Value> {
        let examiner = Examiner::new(self);
        let mut rows = Array::new();
        examiner.each_column(usize::MAX, meter, &mut |column, meter| {
            let Some(numbers) = examiner.numbers(&column) else {
                return Ok(());
            };
            meter.grow(1024 + column.name.len())?;
            meter.burn(8 * column.cells.len())?;
            let diagnosis = examiner.diagnose(&column, meter)?;
            let [q05, q50, q95] = numbers.quantiles([0.05, 0.5, 0.95]);
            let mut row = fields! {
                "name" => column.name,
                "mean" => numbers.mean(),
                "sd" => numbers.sd(),
                "q05" => q05,
                "q50" => q50,
                "q95" => q95,
                "ess" => diagnosis.ess,
                "r_hat" => diagnosis.r_hat,
                "mcse" => examiner.mcse(&numbers, diagnosis, meter)?,
            };
            if let Value::Map(row) = &mut row
                && examiner.severity(diagnosis) == Severity::Gross
            {
                row.insert("unconverged".into(), true.into());
            }
            rows.push(row);
            Ok(())
        })?;
        Ok(rows.into())
    }

    /// One flat map for each draw.
    pub fn draws(self, meter: &mut Meter) -> Result<Value> {
        const OWN: [&str; 3] = ["chain", "draw", "weight"];
        let chains = self.design().chains().unwrap_or(1);
        let mut rows = Vec::new();
        for chain in 0..chains {
            for (draw, row) in rows_of_chain(chain, chains, self.values.len()).enumerate() {
                meter.grow(16 * VALUE_BYTES)?;
                let own = [chain.into(), draw.into(), self.weight(row).into()];
                rows.push(Map::from_iter(OWN.map(Text::from).into_iter().zip(own)));
            }
        }
        each_column(
            self.values.iter(),
            usize::MAX,
            meter,
            &mut |column, meter| {
                let name = if OWN.contains(&column.name) {
                    Text::from(format!("{WHOLE}.{}", column.name))
                } else {
                    Text::from(column.name)
                };
                for &(row, value) in column.cells {
                    meter.grow(4 * VALUE_BYTES)?;
                    if rows[row].get(&name).is_some() {
                        let message = format!("two parts of the result are both called {name:?}");
                        return Err(Error::bad_argument(message).with_hint(
                            "rename the field that has a dot or a bracket in its name",
                        ));
                    }
                    rows[row].insert(name.clone(), value.clone());
                }
                Ok(())
            },
        )?;
        Ok(Value::from_iter(rows))
    }
}
