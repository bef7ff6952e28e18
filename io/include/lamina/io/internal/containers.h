#pragma once

// For lamina's own code outside this library: files and folders.

#include "../../../../src/containers/checksum.h"
#include "../../../../src/containers/file_stamp.h"
#include "../../../../src/containers/files.h"
#include "../../../../src/containers/folders.h"
#include "../../../../src/containers/plain_file.h"
