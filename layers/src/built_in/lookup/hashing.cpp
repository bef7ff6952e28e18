#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/ops.h>
#include <lamina/layers/categories.h>

#include "built_in/built_in.h"
#include "built_in/lookup/numbers.h"
#include "core/adaptation.h"
#include "core/layer_state.h"

namespace lamina {
namespace {

struct HashingBody : LayerBody<HashingOptions> {
  static constexpr auto class_name = "Hashing";
  static constexpr bool reads_ids = true;

  void set_up() override {
    if (!options.salt.empty()) detail::spell_out(options.salt, 2, class_name, "salt");
    const Config& mask = options.mask_value;
    require(mask.is_null() || (options.strings ? mask.is_text() : mask.is_number()),
            "Hashing's 'mask_value' must be {}, as its inputs are; got {}.",
            options.strings ? "a string" : "an integer", mask);
    if (!mask.is_null() && !options.strings) mask_number_ = mask.as_integer();
    if (options.output_mode == "int" && is_floating(options.dtype))
      detail::state_of(*this).dtype = options.dtype = DType::int64;
    const bool is_wide = options.output_mode == "int" && options.dtype == DType::int64 && !options.strings;
    require(is_wide || options.num_bins <= INT32_MAX,
            "Hashing's 'num_bins' must be below 2^31, unless it turns integers into int64; got {}.", options.num_bins);
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const Tensor bins = bins_of(x.with_mask({}));
    if (options.output_mode == "int") return ops::cast(bins, options.dtype);
    return ops::cast(detail::encode_numbers(ops::cast(bins, DType::int32), options.output_mode, options.num_bins),
                     options.dtype);
  }

 protected:
  /// With a single bin, none is left to reserve.
  bool reserves_bin() const { return !options.mask_value.is_null() && options.num_bins > 1; }
  prim::HashBucket hash() const { return {options.num_bins - (reserves_bin() ? 1 : 0), options.salt}; }

 private:
  Tensor bins_of(const Tensor& x) const {
    if (options.strings) return x;
    const Tensor numbers = ops::cast(x, DType::int64);
    Tensor bins = record(hash(), {numbers});
    return reserves_bin() ? ops::where(ops::equal(numbers, tensor(Ints{mask_number_}, {})), 0, bins + 1) : bins;
  }

  int64_t mask_number_ = 0;
};

/// Strings are hashed before they enter the model.
struct StringHashingBody : HashingBody, detail::TextReader {
  static constexpr bool reads_ids = false;

  bool lacks_vocabulary() const override { return false; }
  void adapt(const std::vector<std::string>& /*texts*/) override {}
  int32_t number_count() const override { return static_cast<int32_t>(options.num_bins); }
  int32_t padding_number() const override { return 0; }

  Tensor ids(const std::vector<std::string>& strings) const override {
    const prim::HashBucket op = hash();
    std::vector<int32_t> bins;
    bins.reserve(strings.size());
    for (const std::string& text : strings) {
      const bool is_masked = reserves_bin() && text == options.mask_value.as_text();
      bins.push_back(is_masked ? 0 : static_cast<int32_t>(op.bucket_of(text)) + (reserves_bin() ? 1 : 0));
    }
    return tensor(bins, {strings.size(), 1});
  }
};

Layer make_hashing(HashingOptions options) {
  return options.strings ? detail::make_built_in<StringHashingBody>(std::move(options))
                         : detail::make_built_in<HashingBody>(std::move(options));
}

}  // namespace

Config HashingOptions::unsupported() { return Config::map({{"sparse", false}}); }

Hashing::Hashing(HashingOptions options) : Layer(make_hashing(std::move(options))) {}

Tensor Hashing::ids(const std::vector<std::string>& strings) const {
  const detail::TextReader* reader = detail::as_text_reader(*this);
  if (reader == nullptr)
    refuse("Hashing '{}' takes integers. For strings, make it with `strings` set to true.", name());
  return reader->ids(strings);
}

void detail::add_hashing_layers(Registry<Layer>& registry) {
  registry.add<HashingOptions>(HashingBody::class_name, make_hashing);
  registry.set_traits(HashingBody::class_name, traits_of<HashingBody>());
}

}  // namespace lamina
