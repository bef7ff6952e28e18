#include <lamina/training/server.h>
