// A table that only the first rank reads. How a cell is read may depend on any other, so the ranks cannot each read a
// part. They get what the first one has made of it.

#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>

#include <cstring>

#include "data/feature_rows.h"
#include "data/table_facts.h"

namespace lamina::detail {
namespace {

enum class Outcome : uint8_t { done, refused, out_of_memory };

/// Runs `write` on the first rank, and `read` on what it wrote on all. A refusal is thrown on all as it is, since
/// callers may catch it and go on.
void ask_first_rank(const std::function<void(Encoder&)>& write, const std::function<void(Decoder&)>& read) {
  std::string bytes;
  together([&] {
    Encoder answer;
    try {
      answer.number(Outcome::done);
      if (process_rank() == 0) write(answer);
    } catch (const InputError& error) {
      answer = {};
      answer.number(Outcome::refused);
      answer.text(error.cause());
      answer.text(error.where().file);
      answer.number(error.where().line);
    } catch (const std::bad_alloc&) {
      answer = {};
      answer.number(Outcome::out_of_memory);
    }
    bytes = from_first_rank(answer.bytes());
  });
  Decoder answer(bytes);
  const Outcome outcome = answer.choice(Outcome::out_of_memory);
  if (outcome == Outcome::out_of_memory) throw std::bad_alloc();
  if (outcome == Outcome::done) return read(answer);
  std::string cause = answer.text();
  throw InputError(std::move(cause), {answer.text(), static_cast<int>(answer.number())});
}

template <class Value>
void write_list(Encoder& out, std::span<const Value> values) {
  out.text({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

template <class Value>
std::vector<Value> read_list(Decoder& in) {
  const std::string bytes = in.text();
  std::vector<Value> values(bytes.size() / sizeof(Value));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

template <class Value>
std::vector<Value> list_of_first_rank(const std::function<std::vector<Value>()>& make) {
  std::vector<Value> values;
  ask_first_rank([&](Encoder& out) { write_list<Value>(out, make()); },
                 [&](Decoder& in) { values = read_list<Value>(in); });
  return values;
}

/// `own` has values only on the first rank, and there in memory.
template <class Value>
HeldValues<Value> values_of_first_rank(const HeldValues<Value>& own) {
  const std::span<const Value> values = own.read(0, own.size());
  size_t size = 0;
  ask_first_rank([&](Encoder& out) { out.number(own.size()); }, [&](Decoder& in) { size = in.number(); });
  if (needs_working_copy(size * sizeof(Value)))
    return {copy_of_first_rank(std::as_bytes(values), size * sizeof(Value)), size};
  return HeldValues(list_of_first_rank<Value>([&] { return std::vector(values.begin(), values.end()); }));
}

/// Writes all but the values of the features, which may be too large for one message.
void write_examples(Encoder& out, const Examples& examples) {
  out.number(examples.rows);
  out.number(examples.texts.size());
  for (const std::vector<std::string>& texts : examples.texts) {
    for (const std::string& text : texts) out.text(text);
  }
  out.number(examples.verbatim_texts.size());
  for (const auto& [place, text] : examples.verbatim_texts) {
    out.number(place.first);
    out.number(place.second);
    out.text(text);
  }
  out.text(encoded(examples.targets));
  out.text(encoded(examples.weights.defined() ? Tensors{examples.weights} : Tensors()));
  out.number(examples.id_fill != nullptr);
  out.number(examples.features != nullptr);
  if (examples.features == nullptr) return;
  write_list<HeldCell>(out, examples.features->cells);
  const auto& [starts, length, rate] = examples.features->windows;
  write_list<int64_t>(out, starts != nullptr ? *starts : Ints());
  out.number(length);
  out.number(rate);
}

struct ReceivedExamples {
  Examples examples;
  bool has_ids = false;
  std::optional<FeatureRows> features;
};

ReceivedExamples read_examples(Decoder& in) {
  ReceivedExamples received;
  Examples& examples = received.examples;
  examples.rows = static_cast<int64_t>(in.number());
  examples.texts.resize(in.number());
  for (std::vector<std::string>& texts : examples.texts) {
    texts.resize(examples.rows);
    for (std::string& text : texts) text = in.text();
  }
  for (size_t left = in.number(); left > 0; --left) {
    const size_t text = in.number();
    const auto row = static_cast<int64_t>(in.number());
    examples.verbatim_texts[{text, row}] = in.text();
  }
  examples.targets = decoded_tensors(in.text());
  for (const Tensor& weights : decoded_tensors(in.text())) examples.weights = weights;
  received.has_ids = in.number() != 0;
  if (in.number() == 0) return received;
  FeatureRows& features = received.features.emplace();
  features.cells = read_list<HeldCell>(in);
  if (Ints starts = read_list<int64_t>(in); !starts.empty())
    features.windows.starts = std::make_shared<const Ints>(std::move(starts));
  features.windows.length = static_cast<int64_t>(in.number());
  features.windows.rate = static_cast<int64_t>(in.number());
  return received;
}

/// `id_fill` is the first rank's, for `rows` rows of `width` ids.
IdFill ids_of_first_rank(const std::function<IdFill(DType)>& id_fill, DType input, int64_t rows, int64_t width) {
  Ints own;
  const auto make = [&](Encoder&) {
    const IdFill fill = id_fill(input);
    own.resize(fill ? rows * width : 0);
    for (int64_t row = 0; fill && row < rows; ++row) fill(row, &own[row * width]);
  };
  ask_first_rank(make, [](Decoder&) {});
  const auto ids = std::make_shared<const HeldValues<int64_t>>(values_of_first_rank(HeldValues(std::move(own))));
  if (ids->size() == 0) return {};
  return [ids, width](int64_t row, int64_t* values) { std::ranges::copy(ids->read(row * width, width), values); };
}

class FirstRankTable final : public Samples, public TableFacts {
 public:
  FirstRankTable(const std::string& path, const Encoding& given, Purpose purpose) {
    change_encoding([&] { table_ = open_table(path, given, purpose); });
  }

  Ints items() const override {
    return list_of_first_rank<int64_t>([&] { return table_->items(); });
  }

  std::vector<Ints> items_by_class() const override {
    std::vector<Ints> classes;
    const auto write = [&](Encoder& out) {
      const std::vector<Ints> own = table_->items_by_class();
      out.number(own.size());
      for (const Ints& members : own) write_list<int64_t>(out, members);
    };
    ask_first_rank(write, [&](Decoder& in) {
      classes.resize(in.number());
      for (Ints& members : classes) members = read_list<int64_t>(in);
    });
    return classes;
  }

  bool is_in_time_order() const override {
    bool is_ordered = false;
    ask_first_rank([&](Encoder& out) { out.number(table_->is_in_time_order()); },
                   [&](Decoder& in) { is_ordered = in.number() != 0; });
    return is_ordered;
  }

  bool is_newest_first() const override {
    bool falls = false;
    ask_first_rank([&](Encoder& out) { out.number(facts().is_newest_first()); },
                   [&](Decoder& in) { falls = in.number() != 0; });
    return falls;
  }

  Ints first_copies(const Ints& items) const override {
    return list_of_first_rank<int64_t>([&] { return facts().first_copies(items); });
  }

  std::vector<uint32_t> fingerprints(const Ints& items) const override {
    return list_of_first_rank<uint32_t>([&] { return table_->fingerprints(items); });
  }

  Location where(int64_t item) const override {
    Location place;
    const auto write = [&](Encoder& out) {
      out.text(table_->where(item).file);
      out.number(table_->where(item).line);
    };
    ask_first_rank(write, [&](Decoder& in) { place = {in.text(), static_cast<int>(in.number())}; });
    return place;
  }

  void learn(const Ints& training) override {
    change_encoding([&] { table_->learn(training); });
  }

  /// Only the first rank gets the columns to keep.
  Examples examples(const Ints& items, const std::vector<std::string>& keep) const override {
    Examples own;
    ReceivedExamples received;
    ask_first_rank([&](Encoder& out) { write_examples(out, own = table_->examples(items, keep)); },
                   [&](Decoder& in) { received = read_examples(in); });
    take_notes();
    Examples& result = received.examples;
    result.kept = std::move(own.kept);
    result.series = own.series;
    if (!received.features) return std::move(result);
    const HeldValues<float> none;
    received.features->values = values_of_first_rank(own.features != nullptr ? own.features->values : none);
    add_feature_rows(result, std::move(*received.features));
    if (received.has_ids) {
      result.id_fill = [id_fill = own.id_fill, rows = result.rows, width = int64_t{encoding.shape().elements()}](
                           DType input) { return ids_of_first_rank(id_fill, input, rows, width); };
    }
    return std::move(result);
  }

 private:
  const TableFacts& facts() const { return dynamic_cast<const TableFacts&>(*table_); }

  void change_encoding(const std::function<void()>& change) {
    const auto write = [&](Encoder& out) {
      change();
      out.config(write_options(table_->encoding));
    };
    ask_first_rank(write, [&](Decoder& in) {
      encoding = table_ != nullptr ? table_->encoding : read_options<Encoding>(in.config(), "the table's encoding");
    });
    take_notes();
  }

  /// Only the first rank prints warnings.
  void take_notes() const {
    if (table_ == nullptr) return;
    notes.insert(notes.end(), table_->notes.begin(), table_->notes.end());
    table_->notes.clear();
  }

  /// Null on all ranks but the first.
  std::unique_ptr<Samples> table_;
};

}  // namespace

std::unique_ptr<Samples> open_table_on_first_rank(const std::string& path, const Encoding& encoding, Purpose purpose) {
  return std::make_unique<FirstRankTable>(path, encoding, purpose);
}

}  // namespace lamina::detail
