#include "commands.hpp"
#include "evaluation/rows.hpp"
#include "files/npy.hpp"
#include "harmonium/autoencoder.hpp"
#include "inputs.hpp"

namespace harmonium::cli {

Outcome encode_command(const Arguments& arguments) {
  require_extension("--out", arguments.out, {".npy"});
  auto saved = open_model(arguments);
  auto& model = *saved.model;
  const auto data = preprocess_for(saved, arguments, load_data(arguments.data, arguments.reading));
  const auto result = detail::over_rows(model, data, [&](const Tensor& v) {
    if (!arguments.reconstruct) return encode(model, v);
    return arguments.preprocessed ? reconstruct(model, v) : saved.preprocessing.invert(reconstruct(model, v));
  });
  detail::write_file(arguments.out, detail::format_npy(result));
  return {{{"out", arguments.out}, {"rows", result.size(0)}, {"columns", result.size(1)}},
          fmt::format("wrote {} rows of {} values to {}\n", result.size(0), result.size(1), arguments.out)};
}

}  // namespace harmonium::cli
