mod entries;
mod files;
mod passports;
