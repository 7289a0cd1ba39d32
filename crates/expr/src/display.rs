//! An expression as people read it. `#0` is the first column of its input.

use std::fmt;

use sluicedb_rows::Value;

use crate::Expr;
use crate::expr::Step;
use crate::function::Function;

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut operands: Vec<String> = Vec::new();
        for step in &self.0 {
            let text = match step {
                Step::Column(position) => format!("#{position}"),
                Step::Constant(own, bytes) => match Value::read(*own, &mut &bytes[..]) {
                    Ok(Value::Text(text)) => format!("'{}'", text.replace('\'', "''")),
                    Ok(value) => value.to_string(),
                    Err(_) => "?".to_owned(),
                },
                Step::Call(function, signature) => {
                    let first = operands.len().saturating_sub(signature.arguments.len());
                    call(*function, &operands.split_off(first))
                }
            };
            operands.push(text);
        }
        f.write_str(&operands.concat())
    }
}

fn call(function: Function, arguments: &[String]) -> String {
    match (function, function.symbol(), arguments) {
        (Function::Cast(to), _, [operand]) => format!("{operand}::{to}"),
        (_, Some(symbol), [_, _, ..]) => format!("({})", arguments.join(&format!(" {symbol} "))),
        _ => format!("{}({})", function.name(), arguments.join(", ")),
    }
}
