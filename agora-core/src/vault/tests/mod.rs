mod entries;
mod passports;
