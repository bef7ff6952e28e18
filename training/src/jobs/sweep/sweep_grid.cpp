#include "jobs/sweep/sweep_grid.h"

#include <fmt/format.h>
#include <lamina/io/yaml.h>

#include <map>

namespace lamina::detail {
namespace {

/// Far more than can be trained, so that a slip is refused before each of its trials has been checked.
constexpr size_t most_trials = 10'000;

std::string trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(' ');
  return first == std::string_view::npos ? "" : std::string(text.substr(first, text.find_last_not_of(' ') + 1 - first));
}

/// The place of the quote that closes the one at `open`, or the text's end.
size_t closing_quote(std::string_view text, size_t open) {
  const char quote = text[open];
  for (size_t i = open + 1; i < text.size(); ++i) {
    if (quote == '"' ? text[i] == '\\' : text.substr(i, 2) == "''") {
      ++i;
    } else if (text[i] == quote) {
      return i;
    }
  }
  return text.size();
}

/// Splits at the commas that are outside brackets, braces and quotes.
std::vector<std::string> split_values(std::string_view text) {
  std::vector<std::string> values;
  size_t start = 0;
  int depth = 0;
  char previous = ',';
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    // In YAML a quote inside a word, as in "it's", is a letter like any other.
    if ((c == '"' || c == '\'') && std::string_view(",[{:").find(previous) != std::string_view::npos)
      i = closing_quote(text, i);
    if (c == '[' || c == '{') ++depth;
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if (c == ',' && depth == 0) {
      values.push_back(trimmed(text.substr(start, i - start)));
      start = i + 1;
    }
    if (c != ' ') previous = c;
  }
  values.push_back(trimmed(text.substr(start)));
  return values;
}

void check_values(const std::vector<std::string>& values) {
  std::map<std::string, std::string> spellings;
  for (const std::string& text : values) {
    require(!text.empty(), "a value is empty. Write null for none.");
    const Config value = parse_yaml(text);
    const auto [earlier, is_new] = spellings.try_emplace(to_text(value), text);
    require(is_new, "{} and {} are the same value.", earlier->second, text);
  }
}

/// Whether setting `key` replaces what `earlier` has set.
bool undoes(const std::string& key, const std::string& earlier) {
  return earlier == key || earlier.starts_with(key + ".");
}

}  // namespace

SweepGrid::SweepGrid(const std::vector<std::string>& axes, const std::vector<std::string>& overrides) {
  for (const std::string& text : axes) {
    try {
      const size_t equals = text.find('=');
      require(equals != std::string::npos, "expected KEY=VALUE,VALUE,…, like fit.batch_size=32,64.");
      Axis axis = {text.substr(0, equals), split_values(std::string_view(text).substr(equals + 1))};
      require(!undoes("output", axis.key), "'output' cannot be swept: each trial gets a folder inside it.");
      for (const std::string& assignment : overrides) {
        require(!undoes(axis.key, assignment.substr(0, assignment.find('='))), "it would undo --set {}.", assignment);
      }
      for (const Axis& earlier : axes_)
        require(!undoes(axis.key, earlier.key), "it would undo the earlier --sweep of {}.", earlier.key);
      size_ *= axis.values.size();
      require(size_ <= most_trials, "that makes {} trials, and a sweep can have at most {}.", size_, most_trials);
      check_values(axis.values);
      axes_.push_back(std::move(axis));
    } catch (const InputError& error) {
      throw InputError(error.cause(), {"--sweep " + text});
    }
  }
}

Trial SweepGrid::trial(size_t index) const {
  Trial trial = {fmt::format("trial-{:0{}}", index + 1, to_text(size_).size())};
  size_t period = size_;
  for (const Axis& axis : axes_) {
    period /= axis.values.size();
    trial.settings.emplace_back(axis.key, axis.values[index / period % axis.values.size()]);
  }
  return trial;
}

}  // namespace lamina::detail
