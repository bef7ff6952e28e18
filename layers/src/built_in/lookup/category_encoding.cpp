#include <lamina/layers/categories.h>

#include <array>

#include "built_in/built_in.h"
#include "built_in/lookup/numbers.h"

namespace lamina {
namespace {

struct CategoryEncodingBody : LayerBody<CategoryEncodingOptions> {
  static constexpr auto class_name = "CategoryEncoding";
  static constexpr bool reads_ids = true;
  static constexpr std::array keywords = {Keyword::tensor("count_weights")};

  void set_up() override {
    if (options.output_mode == "binary") options.output_mode = "multi_hot";
  }

  Tensor call(const Tensor& x, const CallArgs& args) override {
    // Gathering refuses a number that is too large, or not whole.
    const Tensor checked = ops::gather(ops::arange(options.num_tokens), ops::maximum(x, 0));
    const Tensor numbers = ops::where(x < 0, -1, checked), weights = args.tensor("count_weights");
    if (!weights.defined())
      return ops::cast(detail::encode_numbers(numbers, options.output_mode, options.num_tokens), options.dtype);
    require(options.output_mode == "count", "'count_weights' needs the 'output_mode' 'count'.");
    require(x.rank() == 2 && compatible(weights.shape(), x.shape()),
            "it needs inputs and 'count_weights' of one shape (batch, tokens), got {} and {}.", x.shape(),
            weights.shape());
    const DType summed_in = is_floating(options.dtype) ? DType(options.dtype) : DType::float32;
    return ops::cast(detail::count_numbers(numbers, options.num_tokens, ops::cast(weights, summed_in)), options.dtype);
  }
};

}  // namespace

Config CategoryEncodingOptions::unsupported() { return Config::map({{"sparse", false}}); }

CategoryEncoding::CategoryEncoding(CategoryEncodingOptions options)
    : Layer(detail::make_built_in<CategoryEncodingBody>(std::move(options))) {}

void detail::add_category_layers(Registry<Layer>& registry) {
  add_layers<CategoryEncodingBody>(registry);
  add_discretization_layers(registry);
  add_hashing_layers(registry);
}

}  // namespace lamina
