// A plugin whose registration fails.

#include <lamina/graph/kernel.h>
#include <lamina/graph/plugin.h>

void lamina_register_plugin() { lamina::KernelTable("cpu").remove("no_such_op"); }
