#include "data/pictures.hpp"
#include "harmonium/preprocessing.hpp"
#include "rows/chunks.hpp"
#include "util/memory.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace {

using detail::fail;
using Step = Preprocessing::Step;

Step fit_binarising(const Dataset& data, const std::string& rule) {
  const auto known = detail::has_holes(data) ? data.values.masked_select(~data.values.isnan()) : data.values;
  const auto least = known.min().item<double>();
  const auto greatest = known.max().item<double>();
  if (rule == "middle")
    return {"threshold",
            {{"level", least >= 0 && greatest <= 1 && least == greatest ? 0.5 : (least + greatest) / 2}}};
  if (rule == "random") {
    if (least < 0)
      fail("random binarising reads values as probabilities, and the data reach {}; give a threshold", least);
    return {"bernoulli", {{"greatest", std::max(greatest, 1.0)}}};
  }
  const auto level = detail::parse<double>(rule);
  if (!level || !std::isfinite(*level))
    fail("cannot binarise by '{}'; give a threshold, 'middle' or 'random'", rule);
  if (*level >= greatest || *level < least) {
    fail("the threshold {} lies outside the data's range of {} to {}; choose one inside it", *level, least,
         greatest);
  }
  return {"threshold", {{"level", *level}}};
}

Step fit_standardising(const Dataset& data) {
  const auto columns = detail::summarise(data);
  const auto varies = (columns.least != columns.greatest) & (columns.deviation > 0);
  return {"standardise",
          {},
          {{"mean", torch::where(columns.least == columns.greatest, columns.least, columns.mean)},
           {"deviation", torch::where(varies, columns.deviation, 1)}}};
}

Step fit_whitening(const Dataset& data, const std::string& kind, int64_t components) {
  if (kind != "pca" && kind != "zca") fail("cannot whiten by '{}'; choose pca or zca", kind);
  const auto columns = data.values.size(1);
  detail::require_memory(40 * std::pow(columns, 2), fmt::format("whitening {} columns", columns),
                         "use patches or fewer columns");
  const auto mean = detail::summarise(data).mean;
  const auto weights =
      data.weights.defined() ? data.weights.to(torch::kDouble) : torch::ones({data.rows()}, torch::kDouble);
  auto covariance = torch::zeros({columns, columns}, torch::kDouble);
  int64_t row = 0;
  for (const auto& chunk : detail::row_chunks(data.values)) {
    const auto centred = chunk.to(torch::kDouble) - mean;
    covariance.addmm_(centred.t() * weights.narrow(0, row, chunk.size(0)), centred);
    row += chunk.size(0);
  }
  const auto [variances, directions] = torch::linalg_eigh(covariance / weights.sum());
  const auto usable = (variances > 1e-10 * variances.max()).sum().item<int64_t>();
  if (usable == 0 || components > usable) {
    fail("the data vary in only {} directions, too few to whiten into {}; lower --components", usable,
         std::max<int64_t>(components, 1));
  }
  const auto kept = components == 0 ? usable : components;
  const auto deviations = variances.flip(0).slice(0, 0, kept).sqrt();
  auto axes = directions.flip(1).slice(1, 0, kept);
  axes = axes * axes.gather(0, axes.abs().argmax(0, true)).sign();  // An eigenvector's sign is arbitrary.
  const auto forward = axes / deviations;
  const auto backward = (axes * deviations).t().contiguous();
  if (kind == "pca")
    return {kind, {}, {{"mean", mean}, {"forward", forward.contiguous()}, {"backward", backward}}};
  return {kind, {}, {{"mean", mean}, {"forward", forward.mm(axes.t())}, {"backward", axes.mm(backward)}}};
}

}  // namespace

Preprocessing Preprocessing::fit(const Dataset& data, const PreprocessingOptions& options, uint64_t seed) {
  for (const auto& [flag, valid] :
       {std::pair("--patches", options.patches >= 0), std::pair("--patch-count", options.patch_count > 0),
        std::pair("--components", options.components >= 0), std::pair("--divide", options.divide > 0)}) {
    if (!valid) fail("{} must be positive", flag);
  }
  if (options.components > 0 && options.whiten.empty())
    fail("--components belongs to whitening; add --whiten pca");
  if ((options.grey || options.augment) && options.patches == 0)
    fail("--grey and --augment belong to patches; add --patches SIDE");
  Preprocessing fitted({}, data.shape, data.column_names);
  auto& steps = fitted.steps_;
  if (options.patches > 0) {
    const auto channels = options.grey ? 1 : detail::patch_channels(data);
    fitted.input_shape_ = {options.patches, options.patches};
    if (channels > 1) fitted.input_shape_.insert(fitted.input_shape_.begin(), channels);
    steps.push_back(
        {"patches", {{"side", options.patches}, {"channels", channels}, {"count", options.patch_count}}});
    if (options.augment) steps.back().settings["augment"] = 1;
  } else {
    detail::require_table(data);
    detail::require_finite(data, /*allow_holes=*/options.whiten.empty());
  }
  if (options.dequantise) steps.push_back({"dequantise"});
  if (options.divide != 1) steps.push_back({"divide", {{"by", options.divide}}});
  if (!options.binarise.empty()) steps.push_back(fit_binarising(fitted.apply(data, seed), options.binarise));
  if (options.spins) steps.push_back({"spins"});
  if (options.standardise) steps.push_back(fit_standardising(fitted.apply(data, seed)));
  if (!options.whiten.empty())
    steps.push_back(fit_whitening(fitted.apply(data, seed), options.whiten, options.components));
  return fitted;
}

}  // namespace harmonium
