#include <torch/utils.h>

#include "commands.hpp"
#include "data/chunks.hpp"
#include "data/visible_data.hpp"
#include "files/npy.hpp"
#include "harmonium/autoencoder.hpp"
#include "inputs.hpp"

namespace harmonium::cli {

Outcome encode_command(const Arguments& arguments) {
  require_extension("--out", arguments.out, {".npy"});
  auto saved = open_model(arguments);
  auto& model = *saved.model;
  const auto data = preprocess_for(saved, arguments, load_data(arguments.data, arguments.reading));
  const detail::VisibleData rows(model, data);

  const torch::NoGradGuard no_gradients;
  int64_t done = 0;
  const auto result = detail::map_rows(data.values, [&](const Tensor& chunk) {
    const auto v = rows.batch(std::exchange(done, done + chunk.size(0)), chunk.size(0)).values;
    if (!arguments.reconstruct) return encode(model, v);
    return arguments.preprocessed ? reconstruct(model, v) : saved.preprocessing.invert(reconstruct(model, v));
  });
  detail::write_file(arguments.out, detail::format_npy(result));
  return {{{"out", arguments.out}, {"rows", result.size(0)}, {"columns", result.size(1)}},
          fmt::format("wrote {} rows of {} values to {}\n", result.size(0), result.size(1), arguments.out)};
}

}  // namespace harmonium::cli
