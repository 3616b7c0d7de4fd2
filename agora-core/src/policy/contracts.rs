//! Kind contracts: the built-in content schemas, and an operator's own JSON Schemas.

mod budget;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::{fmt, panic, thread};

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::{Value, json};

use self::budget::Exhausted;
use super::content::BUILT_IN;
use crate::shape::SCHEMA_NAME;
use crate::{Code, Record, Refusal};

const MAX_CONTRACTS: usize = 256;
const MAX_MESSAGE_CHARACTERS: usize = 300;
/// Each step may leave an error in memory until the validation ends.
const MAX_STEPS: usize = 500_000;
/// The validator recurses several times for each level of content. Content that is deeper than
/// this gets a thread of its own, with a stack of [`DEEP_STACK_BYTES`].
const SHALLOW_LEVELS: usize = 8;
const DEEP_STACK_BYTES: usize = 64 << 20;

/// The schemas that content is checked against, by `content/schema`.
#[derive(Default)]
pub struct Contracts {
    compiled: Schemas,
    own: BTreeMap<String, Contract>,
}

struct Contract {
    written: Value,
    schema: SchemaIndex,
    /// The schema as the condition of an `if`, where the validator stops at the first fault and
    /// does not say where it is.
    verdict: SchemaIndex,
}

/// An operator's schema that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {problem}")]
pub struct ContractError {
    file: String,
    problem: String,
}

impl Contracts {
    /// The built-in schemas, and these files: each a name such as `reading.v1.json` or
    /// `reading.v1.schema.json`, with its JSON Schema. A `$ref` may name another of the files.
    /// Nothing is ever fetched.
    pub fn compile(files: Vec<(String, Value)>) -> Result<Self, ContractError> {
        let error = |file: &str, problem: &dyn fmt::Display| ContractError {
            file: file.to_owned(),
            problem: format!("{problem:#}"),
        };
        let location = |file: &str| format!("agora:///{file}");
        if let Some((file, _)) = files.get(MAX_CONTRACTS) {
            return Err(error(file, &format!("a relay takes {MAX_CONTRACTS} schemas at most")));
        }
        if let Some((file, _)) = files.first().filter(|_| cfg!(panic = "abort")) {
            return Err(error(file, &"schemas need a program built with panic = \"unwind\""));
        }
        let mut compiler = Compiler::new();
        // A loader with no schemes, in place of the default one that reads files.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.enable_format_assertions();
        budget::meters().for_each(|meter| compiler.register_format(meter));
        let verdict_location = |file: &str| format!("verdict:///{file}");
        let mut resources = Vec::new();
        for (file, schema) in &files {
            let (added, mut metered) = (resources.len(), schema.clone());
            budget::install(&mut metered, &mut resources);
            let verdict = json!({ "if": { "$ref": location(file) }, "else": false });
            resources.extend([(location(file), metered), (verdict_location(file), verdict)]);
            for (location, resource) in &mut resources[added..] {
                compiler.add_resource(location, resource.take()).map_err(|e| error(file, &e))?;
            }
        }
        let mut contracts = Self::default();
        for (file, written) in files {
            let name = file.trim_end_matches(".json").trim_end_matches(".schema");
            if SCHEMA_NAME.check(&name.into()).is_err() {
                return Err(error(&file, &"name it for its content/schema, as in reading.v1.json"));
            }
            if contracts.names().any(|(known, _)| known == name) {
                return Err(error(&file, &format!("there is a schema for {name} already")));
            }
            let mut compile = |location: String| {
                compiler.compile(&location, &mut contracts.compiled).map_err(|cause| match cause {
                    boon::CompileError::LoadUrlError { url, .. } => error(
                        &file,
                        &format!("it refers to {url}, and only files in its folder can be used"),
                    ),
                    other => error(&file, &other),
                })
            };
            let (schema, verdict) = (compile(location(&file))?, compile(verdict_location(&file))?);
            contracts.own.insert(name.to_owned(), Contract { written, schema, verdict });
        }
        Ok(contracts)
    }

    /// Each `content/schema` that is checked, with its JSON Schema if it is the operator's.
    pub fn names(&self) -> impl Iterator<Item = (&str, Option<&Value>)> {
        let own = self.own.iter().map(|(name, own)| (name.as_str(), Some(&own.written)));
        BUILT_IN.into_iter().map(|(name, _)| (name, None)).chain(own)
    }

    pub(super) fn check(&self, record: &Record) -> Result<(), Refusal> {
        let (name, content) = (record.content_schema(), record.content());
        if let Some((_, shape)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            shape.check(content).map_err(|violation| violation.under("content").to_string())
        } else if let Some(contract) = self.own.get(name) {
            contract.check(&self.compiled, content)
        } else {
            Ok(())
        }
        .map_err(|problem| {
            Code::ContentSchemaViolation
                .because(format!("under {name}, {problem:.MAX_MESSAGE_CHARACTERS$}"))
        })
    }
}

impl Contract {
    fn check(&self, compiled: &Schemas, content: &Value) -> Result<(), String> {
        let judge = || self.judge(compiled, content);
        if depth(content) <= SHALLOW_LEVELS {
            return judge();
        }
        thread::scope(|scope| {
            match thread::Builder::new().stack_size(DEEP_STACK_BYTES).spawn_scoped(scope, judge) {
                Ok(thread) => thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
                // A lack of threads is no fault of the content's, so it must not be a refusal.
                Err(_) => judge(),
            }
        })
    }

    fn judge(&self, compiled: &Schemas, content: &Value) -> Result<(), String> {
        match budget::within(MAX_STEPS, || compiled.validate(content, self.verdict).is_ok()) {
            Ok(true) => Ok(()),
            Ok(false) => Err(self.explain(compiled, content)),
            Err(Exhausted) => Err(format!(
                "checking the content takes more than {MAX_STEPS} steps; make it smaller or flatter"
            )),
        }
    }

    fn explain(&self, compiled: &Schemas, content: &Value) -> String {
        // Here each error holds its whole path, so deep content gets fewer steps for its memory.
        let steps = MAX_STEPS * 4 / (4 + depth(content));
        match budget::within(steps, || compiled.validate(content, self.schema).err()) {
            Ok(Some(error)) => first_cause(&error),
            _ => "the content does not satisfy the schema".to_owned(),
        }
    }
}

fn depth(value: &Value) -> usize {
    budget::children(value).map(|child| 1 + depth(child)).max().unwrap_or(0)
}

fn first_cause(mut error: &ValidationError<'_, '_>) -> String {
    while let Some(cause) = error.causes.first() {
        error = cause;
    }
    format!("content{}: {}", error.instance_location, error.kind)
}

impl fmt::Debug for Contracts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.own.keys()).finish()
    }
}
