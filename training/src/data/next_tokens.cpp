#include "data/next_tokens.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/text.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "core/checks/dataset_check.h"
#include "core/datasets/dataset_state.h"
#include "core/model/language_model.h"
#include "core/model/model_state.h"
#include "core/model/text_form.h"
#include "data/parallel.h"
#include "data/shared_reading.h"
#include "data/text_inputs.h"

namespace lamina::detail {
namespace {

/// A step's memory grows with its windows. All those of a file are full, while rows are mostly short and best whole.
constexpr int64_t usual_file_window = 256, usual_row_window = 1024;
constexpr int64_t byte_count = 256;

int64_t vocabulary_of(const Model& model) { return model.outputs()[0].shape()[2]; }

TextForm form_of_texts(const Model& model) {
  return tokenizer_of(model, 0) != nullptr ? text_form_of(model).value_or(TextForm()) : form_of_bytes();
}

int32_t largest_id_of(const Model& model) {
  const SharedTokenizer tokenizer = tokenizer_of(model, 0);
  return static_cast<int32_t>(
             std::min(tokenizer != nullptr ? tokenizer->id_count() : byte_count, vocabulary_of(model))) -
         1;
}

/// An encoder's states also have the shape of scores, but are far fewer than its tokens.
bool is_pretrained_decoder(const Model& model) {
  const SharedTokenizer tokenizer = scores_each_token(model) ? tokenizer_of(model, 0) : nullptr;
  return tokenizer != nullptr && 2 * vocabulary_of(model) > tokenizer->id_count();
}

int64_t window_length_of(const Model& model, const Source& source) {
  const SharedTokenizer tokenizer = tokenizer_of(model, 0);
  const Dim fixed = model.inputs()[0].shape()[1];
  int64_t wanted = fixed.known() ? int64_t{fixed} : (source.text_file.empty() ? usual_row_window : usual_file_window);
  if (tokenizer != nullptr && (tokenizer->source().max_length || tokenizer->max_length() < wanted))
    wanted = tokenizer->max_length();
  if (source.length) wanted = *source.length;
  int64_t most = fixed.known() ? int64_t{fixed} : wanted;
  if (tokenizer != nullptr) {
    most = std::min<int64_t>(most, tokenizer->source().most_tokens);
  } else if (!fixed.known()) {
    most = most_steps_of(model, largest_id_of(model), wanted);
  }
  require(!source.length || wanted <= most, "'length' is {}, but the model takes at most {} tokens.", wanted, most);
  return std::min(wanted, most);
}

/// One text's ids, with its prompt's in front and the end token last.
struct TokenizedText {
  std::vector<int32_t> ids;
  /// The first of them that gets a loss.
  int64_t first_counted = 1;
};

/// The ids of texts, and the places of the windows in them.
struct TokenWindows {
  struct Window {
    /// It reads `length` ids from `start` on. Its first `uncounted` targets are a prompt's.
    int64_t start, length, uncounted;
    float weight;
  };

  HeldValues<int32_t> ids;
  std::vector<Window> windows;
  int64_t longest = 0;
  bool pads_to_longest = false, has_weights = false;
  int32_t padding = 0;

  void read(std::span<const int64_t> rows, Data& batch) const {
    int64_t steps = pads_to_longest ? longest : 1;
    for (const int64_t row : rows) steps = std::max(steps, windows[row].length);
    steps = std::min(rounded_token_count(steps), longest);
    std::vector<int32_t> inputs(rows.size() * steps, padding), targets(inputs.size(), uncounted_token);
    std::vector<float> weights;
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      const Window& window = windows[rows[i]];
      const std::span<const int32_t> tokens = ids.read(window.start, window.length + 1);
      std::ranges::copy(tokens.first(window.length), inputs.begin() + i * steps);
      std::ranges::copy(tokens.subspan(1 + window.uncounted), targets.begin() + i * steps + window.uncounted);
      weights.push_back(window.weight);
    }
    batch = {tensor(inputs, {rows.size(), steps}), tensor(targets, {rows.size(), steps})};
    if (has_weights) batch.sample_weight = tensor(weights, {rows.size()});
  }

  uint32_t checksum() const {
    uint32_t sum = 0;
    const auto add = [&](auto values) {
      sum = io::checksum({reinterpret_cast<const char*>(values.data()), values.size_bytes()}, sum);
    };
    ids.for_each_piece([&](size_t /*first*/, std::span<const int32_t> piece) { add(piece); });
    for (const Window& window : windows) {
      const Ints facts = {window.start, window.length, window.uncounted};
      add(std::span(facts));
      add(std::span(&window.weight, 1));
    }
    return sum;
  }
};

/// After an empty prompt the text is a start, which a tokenizer may mark with a space.
std::vector<int32_t> ids_after_prompt(const TextForm& form, std::string_view prompt, std::string_view text) {
  if (!prompt.empty() || form.tokenizer == nullptr) return form.text_ids(text);
  const std::vector<int32_t> ids = form.tokenizer->encode_uncut(text, true);
  return {ids.begin() + std::ssize(form.tokenizer->encode_uncut("", true)), ids.end()};
}

/// An empty text gets no ids.
std::vector<TokenizedText> tokenized_texts(const TextForm& form, const Examples& examples) {
  std::vector<TokenizedText> texts(examples.rows);
  for_each_in_parallel(examples.rows, [&](int64_t row) {
    if (examples.texts[0][row].empty()) return;
    const std::string_view text = verbatim_text_of(examples, 0, row);
    std::vector<int32_t>& ids = texts[row].ids;
    ids = form.prompt_ids(examples.texts.size() > 1 ? verbatim_text_of(examples, 1, row) : text);
    if (examples.texts.size() > 1) {
      texts[row].first_counted = std::max<int64_t>(std::ssize(ids), 1);
      std::ranges::copy(ids_after_prompt(form, verbatim_text_of(examples, 1, row), text), std::back_inserter(ids));
    }
    // A chat template spells the end token out, and a second one would be learned and scored too.
    if (std::ssize(ids) <= texts[row].first_counted || std::ranges::count(form.end_ids, ids.back()) == 0)
      ids.push_back(form.end_ids.at(0));
  });
  return texts;
}

}  // namespace

bool has_only_text(const Source& source) {
  return !source.text_file.empty() ||
         (source.text.size() == 1 && source.target.empty() && source.features.empty() && source.image.empty());
}

bool has_only_text(const Encoding& encoding) {
  return encoding.texts.size() == 1 && encoding.targets.empty() && encoding.source.target.empty() &&
         encoding.features.empty();
}

bool learns_next_tokens(const Model& model, const Encoding& encoding) {
  const Source& source = encoding.source;
  if (!has_only_text(encoding)) return false;
  if (!source.text_file.empty() || !source.prompt.empty() || source.length) return true;
  if (text_layer_of(model, 0)) return false;
  return tokenizer_of(model, 0) == nullptr || !model.built() || is_pretrained_decoder(model);
}

bool is_language_model(const Model& model) {
  const std::optional<Encoding>& encoding = provenance_of(model).encoding();
  return encoding && has_only_text(*encoding) && (encoding->predicts_tokens || is_pretrained_decoder(model));
}

void require_token_scores(const Model& model) {
  require(scores_each_token(model) && (tokenizer_of(model, 0) == nullptr || is_pretrained_decoder(model)),
          "text without a 'target' trains a language model, which takes tokens (batch, steps), and gives a score for "
          "each token that may come next (batch, steps, vocabulary). This model takes {} and gives {}.",
          specs_of(model.inputs()), specs_of(model.outputs()));
}

NextTokens::NextTokens(const Model& model, const Encoding& encoding)
    : model_(model), encoding_(encoding), is_length_given_(encoding.source.length.has_value()) {
  if (const std::optional<Layer> reader = text_layer_of(model, 0)) {
    refuse("a language model reads bytes, or the tokens of a pretrained model, and so has no {}. Leave '{}' out.",
           reader->class_name(), reader->name());
  }
  if (!model.built()) model(Input({.shape = {unknown}, .dtype = DType::int32}));
  require_token_scores(model);
  const bool reads_bytes = tokenizer_of(model, 0) == nullptr;
  const auto is_pretrained = [](const LayerVariables& each) { return heritage_of(each.layer).pretrained != nullptr; };
  require(!reads_bytes || std::ranges::none_of(variables_by_path(model), is_pretrained),
          "the pretrained model has no tokenizer, so it cannot read text. Add its tokenizer.json to its folder.");
  require(!form_of_texts(model).end_ids.empty(), "the model's tokenizer names no token that ends a text.");
  length_ = window_length_of(model, encoding.source);
  encoding_.predicts_tokens = true;
  // A model of bytes has no other record of how far it can see.
  if (reads_bytes) encoding_.source.length = static_cast<int>(length_);
}

void NextTokens::settle() const {
  require_causal(model_, largest_id_of(model_), length_);
  set_encoding(model_, encoding_);
  compile_for_tokens(model_);
}

Dataset NextTokens::rows(const Examples& examples, const std::string& path, Advice& advice) const {
  const TextForm form = form_of_texts(model_);
  const Dim fixed = model_.inputs()[0].shape()[1];
  const auto all = std::make_shared<TokenWindows>(TokenWindows{.ids = {},
                                                               .windows = {},
                                                               .longest = fixed.known() ? int64_t{fixed} : 0,
                                                               .pads_to_longest = fixed.known(),
                                                               .has_weights = examples.weights.defined(),
                                                               .padding = form.end_ids.at(0)});
  std::vector<int32_t> ids;
  const auto lengths = std::make_shared<Ints>();
  int64_t empty = 0, cut = 0;
  std::vector<TokenizedText> texts = tokenized_texts(form, examples);
  for (int64_t row = 0; row < examples.rows; ++row) {
    const TokenizedText text = std::move(texts[row]);
    const int64_t steps = std::ssize(text.ids) - 1;
    empty += steps < 1 ? 1 : 0;
    cut += steps > length_ ? 1 : 0;
    if (steps < 1) continue;
    if (text.first_counted > length_) {
      refuse_at({path}, "the prompt {} has {} tokens, but the model reads {} at once. Shorten it, or raise 'length'.",
                io::excerpt(examples.texts[1][row]), text.first_counted, length_);
    }
    if (const int32_t largest = std::ranges::max(text.ids); largest >= vocabulary_of(model_)) {
      refuse_at({path}, "the text {} has the {} {}, but the model's output scores only {}.{}",
                io::excerpt(examples.texts[0][row]), form.tokenizer != nullptr ? "token" : "byte", largest,
                vocabulary_of(model_), form.tokenizer != nullptr ? "" : " Give the model a vocabulary of 256.");
    }
    for (int64_t start = 0; start < steps; start += length_) {
      lengths->push_back(std::min(length_, steps - start));
      all->windows.push_back({std::ssize(ids) + start, lengths->back(), start == 0 ? text.first_counted - 1 : 0,
                              all->has_weights ? examples.weights.values<float>()[row] : 1});
      all->longest = std::max(all->longest, lengths->back());
    }
    ids.insert(ids.end(), text.ids.begin(), text.ids.end());
  }
  if (all->windows.empty()) refuse_at({path}, "all its texts are empty.");
  if (empty > 0)
    advice.push_back(format_text("{}: {} of {} rows have no text, and are left out.", path, empty, examples.rows));
  if (cut > 0 && !is_length_given_ && encoding_.source.text_file.empty()) {
    advice.push_back(
        format_text("{}: {} of {} texts have more than {} tokens, and are cut into windows of that 'length'.", path,
                    cut, examples.rows, length_));
  }

  all->ids = HeldValues(std::move(ids));
  const uint32_t checksum = all->checksum();
  require_same_data(checksum, path);
  all->ids.share();
  DatasetState state = {[all](const RowRequest& request, Data& batch) { all->read(request.rows, batch); },
                        std::ssize(all->windows),
                        [checksum] {
                          return Config::map({{"checksum", checksum}});
                        }};
  state.row_lengths = lengths;
  return checked_dataset(model_, Dataset(std::move(state)));
}

}  // namespace lamina::detail
