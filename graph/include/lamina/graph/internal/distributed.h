#pragma once

// For lamina's own code outside this library: ranks, replicas and requests.

#include "../../../../src/distributed/machines.h"
#include "../../../../src/distributed/replicas.h"
#include "../../../../src/distributed/requests.h"
#include "../../../../src/distributed/sparse_exchange.h"
#include "../../../../src/distributed/team.h"
