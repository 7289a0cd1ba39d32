//! Runs SQL over one table, `t`, as a one-off query or as a view would.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use sluicedb_expr::{
    Evaluator, Expr, KeyFilter, KeySpans, Result, TextColumn, TimeZone, prepare, session_builder,
};
use sluicedb_rows::{ChangeBatch, ColumnType, Failures};
use tokio::runtime::{Builder, Runtime};

pub(crate) const NULL: &str = "NULL";

pub(crate) struct Engine {
    context: SessionContext,
    runtime: Runtime,
    zone: TimeZone,
    types: Vec<ColumnType>,
    /// The rows of `t`, each of weight 1.
    pub(crate) batch: ChangeBatch,
}

pub(crate) fn texts(array: &ArrayRef) -> Vec<String> {
    let column = TextColumn::new(array).unwrap();
    let text = |row| {
        let mut text = String::new();
        let has_value = column.write(row, &mut text);
        if has_value { text } else { NULL.to_owned() }
    };
    (0..array.len()).map(text).collect()
}

pub(crate) fn array(type_name: &str, values: &[&str]) -> ArrayRef {
    let values = values.iter().map(|&value| (value != NULL).then_some(value));
    let engine = Engine::new(&[("v", Arc::new(values.collect::<StringArray>()))], 1);
    let mut failures = Failures::default();
    let (evaluator, _) = engine.view(&format!("v::{type_name}")).unwrap();
    let output = evaluator.evaluate(&engine.batch, &mut failures);
    assert_eq!(failures, Failures::default());
    output.columns()[0].clone()
}

impl Engine {
    /// The rows are dealt out over some partitions.
    pub(crate) fn new(columns: &[(&str, ArrayRef)], partitions: usize) -> Self {
        let fields = columns
            .iter()
            .map(|(name, array)| (name, array.clone(), true));
        let rows = RecordBatch::try_from_iter_with_nullable(fields).unwrap();
        let count = rows.num_rows();
        let start = |part| count * part / partitions;
        let parts = (0..partitions).map(|n| vec![rows.slice(start(n), start(n + 1) - start(n))]);
        let table = MemTable::try_new(rows.schema(), parts.collect()).unwrap();

        let mut builder = session_builder();
        let options = builder.config().as_mut().unwrap().options_mut();
        options.execution.target_partitions = partitions;
        // Partial aggregates soon give up and pass rows on as states.
        options
            .execution
            .skip_partial_aggregation_probe_rows_threshold = 2;
        let context = SessionContext::new_with_state(builder.build());
        context.register_table("t", Arc::new(table)).unwrap();
        let column_type = |array: &ArrayRef| ColumnType::from_arrow(array.data_type()).unwrap();
        Self {
            context,
            zone: TimeZone::UTC,
            runtime: Builder::new_current_thread().build().unwrap(),
            types: rows.columns().iter().map(column_type).collect(),
            batch: ChangeBatch::new(rows.columns().to_vec(), vec![1; count]),
        }
    }

    pub(crate) fn in_zone(self, zone: TimeZone) -> Self {
        let context = SessionContext::new_with_state(zone.session(&self.context.state()));
        Self {
            context,
            zone,
            ..self
        }
    }

    fn texts(&self, array: &ArrayRef) -> Vec<String> {
        texts(&self.zone.label(array))
    }

    /// Each column's name, type and values.
    pub(crate) fn with(columns: &[(&str, &str, &[&str])]) -> Self {
        let column = |&(name, type_name, values)| (name, array(type_name, values));
        Self::new(&columns.iter().map(column).collect::<Vec<_>>(), 1)
    }

    fn plan(&self, sql: &str) -> Result<LogicalPlan> {
        let mut statement = Parser::parse_sql(&PostgreSqlDialect {}, sql)
            .unwrap()
            .remove(0);
        prepare(&mut statement)?;
        let statement = Statement::Statement(Box::new(statement));
        let state = self.context.state();
        Ok(self.runtime.block_on(state.statement_to_plan(statement))?)
    }

    fn analyzed(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let state = self.context.state();
        Ok((state.analyzer()).execute_and_check(plan, state.config_options(), |_, _| {})?)
    }

    pub(crate) fn optimized(&self, sql: &str) -> Result<LogicalPlan> {
        Ok(self.context.state().optimize(&self.plan(sql)?)?)
    }

    /// Each row's values, joined by `|`. The plan is analysed twice, which must do no harm.
    pub(crate) fn query(&self, sql: &str) -> Result<Vec<String>> {
        let plan = self.analyzed(self.plan(sql)?)?;
        let run = async {
            self.context
                .execute_logical_plan(plan)
                .await?
                .collect()
                .await
        };
        let mut rows = Vec::new();
        for batch in self.runtime.block_on(run)? {
            let columns: Vec<_> = batch.columns().iter().map(|own| self.texts(own)).collect();
            let row = |row: usize| {
                columns
                    .iter()
                    .map(|column| &*column[row])
                    .collect::<Vec<_>>()
                    .join("|")
            };
            rows.extend((0..batch.num_rows()).map(row));
        }
        Ok(rows)
    }

    /// An evaluator of an expression that has been through JSON.
    pub(crate) fn view(&self, expression: &str) -> Result<(Evaluator, ColumnType)> {
        let (stored, result) = self.stored(expression)?;
        Ok((Evaluator::new(&[stored], &self.types)?, result))
    }

    /// What a condition leaves to read, if the first column is the key. None for all.
    pub(crate) fn key_spans(&self, condition: &str) -> Option<KeySpans> {
        let conditions = [self.stored(condition).unwrap().0];
        let filter = KeyFilter::new(&conditions, &self.types, 0, &[(Some(0), self.types[0])]);
        filter.unwrap()?.spans(&[])
    }

    fn stored(&self, expression: &str) -> Result<(Expr, ColumnType)> {
        let plan = self.plan(&format!("SELECT {expression} AS result FROM t"))?;
        let analyzed = self.analyzed(plan.clone())?;
        let LogicalPlan::Projection(projection) = &analyzed else {
            panic!("not a projection: {analyzed}");
        };
        let (expr, result) = Expr::from_datafusion(&projection.expr[0], projection.input.schema())?;
        let planned = ColumnType::from_arrow(plan.schema().field(0).data_type());
        assert_eq!(planned, Some(result), "the type of {expression} changed");
        let stored: Expr = serde_json::from_str(&serde_json::to_string(&expr).unwrap()).unwrap();
        assert_eq!(stored, expr);
        Ok((stored, result))
    }

    /// Each row's value or error, which must be the same alone, in the batch and in a query.
    pub(crate) fn outcomes(
        &self,
        expression: &str,
    ) -> Result<(Vec<Result<String, String>>, ColumnType)> {
        let (evaluator, result) = self.view(expression)?;
        let mut expected_failures = Failures::default();
        let mut alone = |row| {
            let mut failures = Failures::default();
            let output = evaluator.evaluate(&self.batch.slice(row, 1), &mut failures);
            let Some((message, weight)) = failures.iter().next() else {
                return Ok(self.texts(&output.columns()[0]).remove(0));
            };
            expected_failures.add(message.to_owned(), weight);
            Err(message.to_owned())
        };
        let outcomes: Vec<_> = (0..self.batch.len()).map(&mut alone).collect();
        let values: Vec<_> = outcomes.iter().flatten().cloned().collect();

        let mut failures = Failures::default();
        let output = evaluator.evaluate(&self.batch, &mut failures);
        assert_eq!(
            *output.columns()[0].data_type(),
            result.to_arrow(),
            "{expression}"
        );
        assert_eq!(
            self.texts(&output.columns()[0]),
            values,
            "{expression} in a batch"
        );
        assert_eq!(failures, expected_failures, "{expression} in a batch");

        let select = format!("SELECT {expression} AS result FROM t");
        let is_sound: Vec<_> = outcomes.iter().map(Result::is_ok).collect();
        let sound = self.over(&self.batch.filter(&is_sound.into()));
        assert_eq!(sound.query(&select), Ok(values.clone()), "{select}");
        if !failures.is_empty() {
            let error = self.query(&select).unwrap_err().to_string();
            assert!(outcomes.contains(&Err(error.clone())), "{select}: {error}");
        }
        if result == ColumnType::Boolean {
            let mask = evaluator.evaluate_mask(&self.batch, &mut Failures::default());
            let holds = |outcome: &Result<String, _>| Some(outcome.as_deref() == Ok("true"));
            assert!(
                mask.iter().eq(outcomes.iter().map(holds)),
                "{expression} as a mask"
            );
            let count = sound.query(&format!("SELECT count(*) FROM t WHERE {expression}"));
            assert_eq!(
                count,
                Ok(vec![mask.true_count().to_string()]),
                "WHERE {expression}"
            );
        }
        Ok((outcomes, result))
    }

    fn over(&self, batch: &ChangeBatch) -> Self {
        let table = self
            .runtime
            .block_on(self.context.table_provider("t"))
            .unwrap();
        let schema = table.schema();
        let names = schema.fields().iter().map(|field| field.name().as_str());
        Self::new(
            &names
                .zip(batch.columns().iter().cloned())
                .collect::<Vec<_>>(),
            1,
        )
        .in_zone(self.zone)
    }
}
