#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/ops.h>

#include <bit>

#include "built_in/built_in.h"
#include "built_in/lookup/lookup_body.h"
#include "core/adaptation.h"
#include "core/layer_state.h"

namespace lamina {
namespace {

Tensor integers(const Ints& values, DType dtype) { return detail::converted(tensor(values, {values.size()}), dtype); }
/// A plain number would be a double, which cannot hold every int64.
Tensor integer(int64_t value, DType dtype) { return detail::converted(tensor(Ints{value}, {}), dtype); }

struct IntegerLookupBody : detail::LookupBody<IntegerLookupOptions, int64_t>, detail::Adaptable {
  static constexpr auto class_name = "IntegerLookup";
  static constexpr bool reads_ids = true;

  void set_up() override {
    set_up_vocabulary(options.num_oov_indices, options.mask_token, options.oov_token);
    require(!options.invert || gives_numbers(), "'invert' needs the 'output_mode' 'int'.");
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const Ints all = vocabulary.all();
    const bool is_wide = x.dtype() == DType::int64 || std::any_of(all.begin(), all.end(), [](int64_t token) {
                           return token < INT32_MIN || token > INT32_MAX;
                         });
    const Tensor keys = ops::cast(x, is_wide ? DType::int64 : DType::int32);
    return encoded(options.invert ? tokens_of(keys, all) : numbers_of(keys));
  }

  bool lacks_statistics() const override { return vocabulary.empty() && !options.invert; }
  void start_adapting() override { start_vocabulary(); }
  void see(const Tensor& batch) override {
    const std::vector<double> exact = is_floating(batch.dtype()) ? batch.to_vector<double>() : std::vector<double>();
    for (const double value : exact) {
      if (value != std::trunc(value))
        refuse("IntegerLookup '{}' needs whole numbers, got {}. For a table, write `standardize: false`.",
               detail::state_of(*this).name, static_cast<float>(value));
      if (batch.dtype() == DType::float32 && std::abs(value) > 0x1p24) {
        refuse("IntegerLookup '{}' got {} as float32, in which such large ids merge. Give the input `dtype: int64`.",
               detail::state_of(*this).name, value);
      }
    }
    const Ints tokens = batch.to_vector<int64_t>();
    const size_t row_length = batch.rank() > 0 && !tokens.empty() ? tokens.size() / batch.shape()[0] : 1;
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (i % row_length == 0) vocabulary.next_document();
      vocabulary.count(tokens[i]);
    }
  }
  void finish_adapting() override { finish_vocabulary(); }

 private:
  Tensor tokens_of(const Tensor& numbers, Ints all) const {
    const auto size = static_cast<double>(all.size());
    all.push_back(options.oov_token);
    const Tensor places = ops::where(ops::logical_and(numbers >= 0, numbers < size), numbers, size);
    return ops::gather(integers(all, numbers.dtype()), ops::cast(places, DType::int32));
  }

  Tensor unknown_numbers(const Tensor& keys) const {
    const double slots = options.num_oov_indices;
    // Without a slot, a number past the vocabulary, which `numbers_of` refuses.
    if (slots <= 1) return integer(slots == 1 ? vocabulary.first_unknown() : detail::not_found_index, DType::int32);
    const Tensor real = ops::cast(keys, DType::float64);
    return ops::cast(real - ops::floor(real / slots) * slots, DType::int32) + vocabulary.first_unknown();
  }

  Tensor numbers_of(const Tensor& keys) const {
    Ints sorted = vocabulary.known();
    if (options.mask_token) sorted.push_back(*options.mask_token);
    if (sorted.empty()) return ops::broadcast_to(unknown_numbers(keys), keys.shape());
    std::sort(sorted.begin(), sorted.end());
    sorted.resize(std::bit_ceil(sorted.size()), sorted.back());
    Ints numbers;
    for (const int64_t token : sorted) numbers.push_back(vocabulary.number_of(token).value_or(0));

    const Tensor table = integers(sorted, keys.dtype());
    const Tensor place = detail::place_in_table(table, keys);
    Tensor found = ops::where(ops::equal(ops::gather(table, place), keys),
                              ops::gather(integers(numbers, DType::int32), place), unknown_numbers(keys));
    if (options.num_oov_indices > 0) return found;
    // Refuses the number of an unknown value.
    return ops::gather(ops::arange(vocabulary.size()), ops::maximum(found, 0)) + ops::minimum(found, 0);
  }
};

}  // namespace

Config IntegerLookupOptions::unsupported() {
  return Config::map({{"vocabulary_dtype", "int64"}, {"sparse", false}, {"oov_method", "floormod"}, {"salt", nullptr}});
}

IntegerLookup::IntegerLookup(IntegerLookupOptions options)
    : Layer(detail::make_built_in<IntegerLookupBody>(std::move(options))) {}

void IntegerLookup::adapt(const Tensor& integers) const {
  auto& own = static_cast<IntegerLookupBody&>(body());
  own.start_adapting();
  own.see(integers);
  own.finish_adapting();
}

Ints IntegerLookup::vocabulary() const { return static_cast<const IntegerLookupBody&>(body()).vocabulary.all(); }

void detail::add_integer_lookup_layers(Registry<Layer>& registry) { add_layers<IntegerLookupBody>(registry); }

}  // namespace lamina
