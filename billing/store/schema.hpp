#pragma once

namespace allot::billing {

inline constexpr int kSchemaVersion = 12;

// Decimals are text, as SQLite's numbers are not exact. A tenant's rows lie together in each of its tables.
inline constexpr const char* kSchema = R"(
CREATE TABLE progress (journal INTEGER, position INTEGER, last_record INTEGER, last_received_ms INTEGER,
                       roll_up TEXT DEFAULT '', currency TEXT DEFAULT '', currency_places INTEGER DEFAULT -1,
                       invoice_number INTEGER DEFAULT 0, last_charge INTEGER DEFAULT 0, identity_seed INTEGER,
                       archived_through INTEGER DEFAULT 0);
CREATE TABLE identities (position INTEGER PRIMARY KEY, hashes BLOB);
CREATE TABLE identity_files (number INTEGER PRIMARY KEY, entries INTEGER, bytes INTEGER);
CREATE TABLE carries (window_end INTEGER, quota TEXT, carried TEXT, PRIMARY KEY (window_end, quota)) WITHOUT ROWID;
CREATE TABLE prices (position INTEGER PRIMARY KEY, tenant TEXT, note TEXT);
CREATE TABLE tenants (tenant TEXT PRIMARY KEY, latest_ns INTEGER DEFAULT 0, received_ms INTEGER,
                      position INTEGER, facts INTEGER DEFAULT 0, corrections INTEGER DEFAULT 0,
                      anchor_day INTEGER) WITHOUT ROWID;
CREATE TABLE records (tenant TEXT, period TEXT, position INTEGER,
                      PRIMARY KEY (tenant, period, position)) WITHOUT ROWID;
CREATE TABLE usage (tenant TEXT, period TEXT, meter TEXT, price_version TEXT, unit TEXT, aggregation TEXT,
                    hour INTEGER, utc_offset INTEGER, dimensions TEXT, value TEXT,
                    facts INTEGER, weight TEXT, first_ns INTEGER, last_ns INTEGER, charged TEXT,
                    PRIMARY KEY (tenant, period, meter, price_version, unit, aggregation, hour, utc_offset,
                                 dimensions, value)) WITHOUT ROWID;
CREATE TABLE charged (tenant TEXT, period TEXT, units TEXT, commits INTEGER,
                      PRIMARY KEY (tenant, period)) WITHOUT ROWID;
CREATE TABLE measures (meter TEXT, unit TEXT, aggregation TEXT, PRIMARY KEY (meter, unit, aggregation)) WITHOUT ROWID;
CREATE TABLE invoices (tenant TEXT, period TEXT, position INTEGER, seen INTEGER, calculation_version INTEGER,
                       has_credits INTEGER, number INTEGER, total TEXT, currency TEXT, closed_at TEXT,
                       PRIMARY KEY (tenant, period)) WITHOUT ROWID;
CREATE INDEX invoices_by_number ON invoices (number);
CREATE TABLE set_aside (tenant TEXT, id TEXT, kind TEXT, state TEXT, times INTEGER, position INTEGER,
                        PRIMARY KEY (tenant, id)) WITHOUT ROWID;
CREATE INDEX set_aside_by_id ON set_aside (id);
CREATE INDEX set_aside_by_age ON set_aside (kind, position);
CREATE INDEX unresolved ON set_aside (kind, position) WHERE state IN ('open', 'waiting');
CREATE TABLE resolutions (tenant TEXT, id TEXT, position INTEGER, PRIMARY KEY (tenant, id, position)) WITHOUT ROWID;
)";

}  // namespace allot::billing
