//! Kind contracts: the built-in content schemas, and an operator's own JSON Schemas.

use std::collections::BTreeMap;
use std::fmt;

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

use super::content::BUILT_IN;
use crate::shape::SCHEMA_NAME;
use crate::{Code, Record, Refusal};

const MAX_CONTRACTS: usize = 256;
const MAX_MESSAGE_CHARACTERS: usize = 300;

/// The schemas that content is checked against, by `content/schema`.
#[derive(Default)]
pub struct Contracts {
    compiled: Schemas,
    own: BTreeMap<String, (SchemaIndex, Value)>,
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
        let mut compiler = Compiler::new();
        // A loader with no schemes, in place of the default one that reads files.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.enable_format_assertions();
        for (file, schema) in &files {
            compiler.add_resource(&location(file), schema.clone()).map_err(|e| error(file, &e))?;
        }
        let mut contracts = Self::default();
        for (file, schema) in files {
            let name = file.trim_end_matches(".json").trim_end_matches(".schema");
            if SCHEMA_NAME.check(&name.into()).is_err() {
                return Err(error(&file, &"name it for its content/schema, as in reading.v1.json"));
            }
            if contracts.names().any(|(known, _)| known == name) {
                return Err(error(&file, &format!("there is a schema for {name} already")));
            }
            let index =
                compiler.compile(&location(&file), &mut contracts.compiled).map_err(|cause| {
                    match cause {
                        boon::CompileError::LoadUrlError { url, .. } => error(
                            &file,
                            &format!(
                                "it refers to {url}, and only files in its folder can be used"
                            ),
                        ),
                        other => error(&file, &other),
                    }
                })?;
            contracts.own.insert(name.to_owned(), (index, schema));
        }
        Ok(contracts)
    }

    /// Each `content/schema` that is checked, with its JSON Schema if it is the operator's.
    pub fn names(&self) -> impl Iterator<Item = (&str, Option<&Value>)> {
        let own = self.own.iter().map(|(name, (_, schema))| (name.as_str(), Some(schema)));
        BUILT_IN.into_iter().map(|(name, _)| (name, None)).chain(own)
    }

    pub(super) fn check(&self, record: &Record) -> Result<(), Refusal> {
        let (name, content) = (record.content_schema(), record.content());
        if let Some((_, shape)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            shape.check(content).map_err(|violation| violation.under("content").to_string())
        } else if let Some((index, _)) = self.own.get(name) {
            self.compiled.validate(content, *index).map_err(|error| first_cause(&error))
        } else {
            Ok(())
        }
        .map_err(|problem| {
            Code::ContentSchemaViolation
                .because(format!("under {name}, {problem:.MAX_MESSAGE_CHARACTERS$}"))
        })
    }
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
