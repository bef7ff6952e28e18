#pragma once

// For lamina's own code outside this library: tables.

#include "../../../../src/tables/columns.h"
#include "../../../../src/tables/csv_writer.h"
#include "../../../../src/tables/table.h"
