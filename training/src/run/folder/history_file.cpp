#include "run/folder/history_file.h"

#include <lamina/io/internal/containers.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <map>

namespace lamina::detail {

std::string history_csv(const EpochRecords& history) {
  // A callback may add a log in some epochs only.
  std::vector<std::string> names;
  for (const EpochRecord& record : history) {
    for (const auto& entry : record.logs) {
      if (entry.first != "seconds" && std::ranges::count(names, entry.first) == 0) names.push_back(entry.first);
    }
  }
  std::string text = "epoch";
  for (const std::string& name : names) text += "," + io::csv_text(name);
  text += ",seconds";
  for (const auto& [epoch, logs, seconds] : history) {
    text += "\n" + to_text(epoch);
    for (const std::string& name : names) {
      const auto log = std::ranges::find(logs, name, &Logs::value_type::first);
      text += "," + (log != logs.end() ? to_text(static_cast<float>(log->second)) : "");
    }
    text += "," + (seconds ? to_text(static_cast<float>(*seconds)) : "");
  }
  return text + "\n";
}

void read_seconds(const std::filesystem::path& path, EpochRecords& history) {
  std::map<int, float> by_epoch;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const char *begin = line.data(), *end = begin + line.size();
    int epoch = 0;
    float seconds = 0;
    if (std::from_chars(begin, end, epoch).ec == std::errc() &&
        std::from_chars(begin + (line.rfind(',') + 1), end, seconds).ec == std::errc()) {
      by_epoch[epoch] = seconds;
    }
  }
  for (EpochRecord& record : history) {
    if (!record.seconds && by_epoch.contains(record.epoch)) record.seconds = by_epoch[record.epoch];
  }
}

}  // namespace lamina::detail
