#include <dlfcn.h>
#include <lamina/graph/error.h>
#include <lamina/graph/plugin.h>
#include <link.h>

#include <cstring>
#include <fstream>
#include <mutex>
#include <set>

namespace lamina {
namespace {

/// dlopen maps a library's segments unchecked, and reading past the file's end would kill the process.
bool is_cut_short(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const auto size = static_cast<uint64_t>(file.tellg());
  ElfW(Ehdr) header = {};
  if (!file.seekg(0).read(reinterpret_cast<char*>(&header), sizeof(header))) return false;
  // The table of sections comes last.
  return std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ehsize == sizeof(header) &&
         header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize > size;
}

}  // namespace

void load_plugin(const std::string& path) {
  static std::recursive_mutex mutex;
  static std::set<void*> loaded;
  const std::lock_guard lock(mutex);
  // Without a slash, dlopen would search the system's folders instead of the working one.
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  if (is_cut_short(file)) refuse_at({path}, "the plugin cannot be loaded: the file is cut short.");
  // It is never closed: the registries hold its code.
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) refuse_at({path}, "the plugin cannot be loaded: {}", dlerror());
  void* entry = dlsym(library, "lamina_register_plugin");
  if (entry == nullptr) refuse_at({path}, "this library is no plugin: it does not define lamina_register_plugin.");
  if (loaded.insert(library).second) located({path}, reinterpret_cast<void (*)()>(entry));
}

}  // namespace lamina
