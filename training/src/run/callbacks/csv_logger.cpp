#include <lamina/io/internal/containers.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <iterator>

#include "core/fit/hooks.h"
#include "run/callbacks/monitor.h"

namespace lamina {
namespace {

using Fields = std::vector<std::string>;

class CSVLoggerBody final : public detail::Resumable, public detail::FileWriter {
 public:
  explicit CSVLoggerBody(const CSVLoggerOptions& options) : options_(options) {
    check_options(options, "CSVLogger");
    const std::string& separator = options.separator;
    require(separator.size() == 1 && std::isalnum(static_cast<unsigned char>(separator[0])) == 0 &&
                separator.find_first_of("\"\r\n.+-") == std::string::npos,
            "CSVLogger's 'separator' must be one character that is no quote, line end or part of a number, got '{}'.",
            separator);
  }

  void prepare(FitPlan& plan) override {
    plan.add_file(path());
    // A run that starts again without a checkpoint would take its own rows for older ones.
    plan.saves_at_start |= options_.append;
    const Fields header = header_of(kept_text());
    for (const FitPlan::Log& log : plan.logs) {
      require(header.empty() || std::ranges::count(header, field(log.name)) > 0,
              "CSVLogger cannot append to {}, which has no column '{}'. Give it another 'filename'.", path(), log.name);
    }
  }

  void on_epoch_end(Progress& progress) override {
    const Logs logs = progress.logs();
    if (text_.empty()) add_line(header_for(logs));
    Fields row;
    for (const std::string& column : header_of(text_)) {
      const auto log = std::ranges::find_if(logs, [&](const auto& entry) { return field(entry.first) == column; });
      const std::string value = log != logs.end() ? to_text(static_cast<float>(log->second)) : "NA";
      row.push_back(column == "epoch" ? to_text(progress.epoch) : value);
    }
    add_line(row);
    detail::make_folders_for(path());
    io::write_file(path(), text_);
  }

  /// The whole text, so that rows written after the state was read do not appear twice.
  CallbackState state() const override { return {Config::map({{"text", text_}})}; }

 private:
  void start() override { text_ = kept_text(); }
  void load(const CallbackState& state) override { text_ = state.values.at("text").as_text(); }

  std::string path() const { return in_folder(options_.filename); }

  /// What the file is to begin with.
  std::string kept_text() const {
    if (!options_.append) return {};
    std::ifstream file(path(), std::ios::binary);
    std::string text(std::istreambuf_iterator<char>(file), {});
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    return text;
  }

  std::string field(const std::string& name) const {
    const std::string text = io::csv_text(name);
    return text.starts_with('"') || text.find(options_.separator) == std::string::npos ? text : '"' + text + '"';
  }

  /// As in Keras, the names are sorted, and there are columns for validation even if there is none.
  Fields header_for(const Logs& logs) const {
    Fields names;
    for (const auto& entry : logs) names.push_back(entry.first);
    std::ranges::sort(names);
    if (std::ranges::none_of(names, [](const std::string& name) { return name.starts_with("val_"); })) {
      for (size_t i = 0; i < logs.size(); ++i) names.push_back("val_" + names[i]);
    }
    Fields header = {"epoch"};
    for (const std::string& name : names) header.push_back(field(name));
    return header;
  }

  /// The first line's fields, as they are written.
  Fields header_of(const std::string& text) const {
    Fields fields(text.empty() ? 0 : 1);
    bool is_quoted = false;
    for (const char c : text) {
      if (c == '"') is_quoted = !is_quoted;
      if (!is_quoted && (c == '\r' || c == '\n')) break;
      if (!is_quoted && c == options_.separator[0]) {
        fields.emplace_back();
      } else {
        fields.back() += c;
      }
    }
    return fields;
  }

  void add_line(const Fields& fields) {
    for (const std::string& each : fields) text_ += each + options_.separator;
    text_.back() = '\n';
  }

  CSVLoggerOptions options_;
  std::string text_;
};

}  // namespace

CSVLogger::CSVLogger(const CSVLoggerOptions& options) : shared_ptr(std::make_shared<CSVLoggerBody>(options)) {}

}  // namespace lamina
