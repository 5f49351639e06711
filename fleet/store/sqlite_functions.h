#pragma once

struct sqlite3;

namespace stallprof::fleet {

// Teaches SQLite the functions of ClickHouse's that the queries use: sumMap, groupArray,
// tupleElement and unhex. Arrays are text, as ClickHouse prints them.
void AddClickHouseFunctions(sqlite3* database);

}  // namespace stallprof::fleet
