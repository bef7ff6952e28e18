#include <dlfcn.h>
#include <lamina/graph/error.h>
#include <lamina/graph/plugin.h>

#include <mutex>
#include <set>

namespace lamina {

void load_plugin(const std::string& path) {
  static std::recursive_mutex mutex;
  static std::set<void*> loaded;
  const std::lock_guard lock(mutex);
  // Without a slash, dlopen would search the system's folders instead of the working one.
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  // It is never closed: the registries hold its code.
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) refuse_at({path}, "the plugin cannot be loaded: {}", dlerror());
  void* entry = dlsym(library, "lamina_register_plugin");
  if (entry == nullptr) refuse_at({path}, "this library is no plugin: it does not define lamina_register_plugin.");
  if (loaded.insert(library).second) located({path}, reinterpret_cast<void (*)()>(entry));
}

}  // namespace lamina
