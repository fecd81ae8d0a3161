#include "data/patches.hpp"
#include "harmonium/preprocessing.hpp"
#include "rows/chunks.hpp"
#include "rows/row_stream.hpp"
#include "util/memory.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace {

using detail::fail;
using Step = Preprocessing::Step;

/// One threshold serves all columns, so an identifier among them would decide it.
void warn_of_outsized_column(const Dataset& data) {
  if (data.values.size(1) < 2 || data.shape.size() > 1) return;
  const auto [greatest, columns] = detail::summarise(data).greatest.topk(2);
  // Beside bits alone it decides nothing, and is suspect only if it never repeats.
  const bool repeats =
      (std::get<0>(data.values.select(1, columns[0].item<int64_t>()).sort()).diff() == 0).any().item<bool>();
  if (greatest[0].item<double>() > 3 * std::max(greatest[1].item<double>(), 1.0) &&
      (greatest[1].item<double>() > 1 || !repeats)) {
    warn(fmt::format(
        "{} reaches {:g} and no other passes {:g}; if it is an identifier, leave it out with --drop-columns",
        detail::describe_column(data, columns[0].item<int64_t>()), greatest[0].item<double>(),
        greatest[1].item<double>()));
  }
}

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

/// Columns of a table that are bits already stay so, and the rule is fitted to the others.
Step fit_binarising_beside_bits(const Dataset& data, const std::string& rule) {
  if (data.shape.size() > 1) return fit_binarising(data, rule);
  const auto columns = detail::summarise(data);
  const auto others =
      detail::map_rows(data.values, [](const Tensor& x) { return (x != 0) & (x != 1) & ~x.isnan(); });
  // The edge of a flattened picture may reach 1 in a rare row.
  const auto bits =
      ~others.any(0).cpu() & ((columns.mean >= 0.01) | torch::full({}, !data.column_names.empty()));
  if (!bits.any().item<bool>() || bits.all().item<bool>() || columns.greatest.max().item<double>() <= 1)
    return fit_binarising(data, rule);
  const auto rest = (~bits).nonzero().flatten();
  auto step = fit_binarising(
      detail::with_columns(data, {rest.data_ptr<int64_t>(), rest.data_ptr<int64_t>() + rest.numel()}), rule);
  step.arrays["bits"] = bits.to(torch::kByte);
  return step;
}

Step fit_standardising(const Dataset& data) {
  const auto columns = detail::summarise(data);
  const auto varies = (columns.least != columns.greatest) & (columns.deviation > 0);
  return {"standardise",
          {},
          {{"mean", torch::where(columns.least == columns.greatest, columns.least, columns.mean)},
           {"deviation", torch::where(varies, columns.deviation, 1)}}};
}

int64_t rank_of(const Tensor& variances) {
  return (variances > 1e-10 * variances.max()).sum().item<int64_t>();
}

/// The mean and the covariance. A stream's sample may have fewer rows than columns, so all its rows are read.
std::pair<Tensor, Tensor> moments_of(const Dataset& data) {
  const auto centre = detail::summarise(data).mean;
  auto sum = torch::zeros_like(centre), scatter = sum.outer(sum), total = sum.sum();
  detail::for_each_window(data, [&](const Dataset& window) {
    const auto weights = window.weights.defined() ? window.weights.to(torch::kDouble)
                                                  : torch::ones({window.rows()}, torch::kDouble);
    for (int64_t row = 0; const auto& chunk : detail::row_chunks(window.values)) {
      const auto centred = chunk.to(torch::kDouble) - centre;
      scatter.addmm_(centred.t() * weights.narrow(0, row, chunk.size(0)), centred);
      if (data.stream) sum += centred.sum(0);
      row += chunk.size(0);
    }
    total += weights.sum();
  });
  const auto shift = sum / total;
  return {centre + shift, scatter / total - shift.outer(shift)};
}

Step fit_whitening(const Dataset& data, const std::string& kind, int64_t components, int reader) {
  if (kind != "pca" && kind != "zca") fail("cannot whiten by '{}'; choose pca or zca", kind);
  const auto columns = data.values.size(1);
  detail::require_memory(40 * std::pow(columns, 2), fmt::format("whitening {} columns", columns),
                         "use patches or fewer columns");
  const auto [mean, covariance] = moments_of(data);
  auto [variances, directions] = torch::linalg_eigh(covariance);
  auto usable = rank_of(variances);
  // A column in small units looks like rounding beside one in large units. Their correlations tell the two
  // apart.
  auto scale = torch::ones({columns}, torch::kDouble);
  if (reader > 1 && usable < (components == 0 ? columns : components)) {
    const auto deviation = fit_standardising(data).arrays.at("deviation");
    const auto [own_variances, own_directions] = torch::linalg_eigh(covariance / deviation.outer(deviation));
    if (rank_of(own_variances) > usable)
      std::tie(variances, directions, scale, usable) =
          std::tuple(own_variances, own_directions, deviation, rank_of(own_variances));
  }
  if (usable == 0 || components > usable) {
    fail("the data vary in only {} directions, too few to whiten into {}; lower --components", usable,
         std::max<int64_t>(components, 1));
  }
  const auto kept = components == 0 ? usable : components;
  const auto deviations = variances.flip(0).slice(0, 0, kept).sqrt();
  auto axes = directions.flip(1).slice(1, 0, kept);
  axes = axes * axes.gather(0, axes.abs().argmax(0, true)).sign();  // An eigenvector's sign is arbitrary.
  const auto forward = axes / deviations / scale.unsqueeze(1);
  const auto backward = ((axes * deviations).t() * scale).contiguous();
  if (kind == "pca")
    return {kind, {}, {{"mean", mean}, {"forward", forward.contiguous()}, {"backward", backward}}};
  return {kind, {}, {{"mean", mean}, {"forward", forward.mm(axes.t())}, {"backward", axes.mm(backward)}}};
}

}  // namespace

Preprocessing Preprocessing::fit(const Dataset& data, const PreprocessingOptions& options, uint64_t seed,
                                 int reader) {
  for (const auto& [flag, valid] :
       {std::pair("--patches", options.patches >= 0), std::pair("--patch-count", options.patch_count > 0),
        std::pair("--components", options.components >= 0), std::pair("--divide", options.divide > 0)}) {
    if (!valid) fail("{} must be positive", flag);
  }
  if (options.components > 0 && options.whiten.empty())
    fail("--components belongs to whitening; add --whiten pca");
  if ((options.grey || options.augment) && options.patches == 0)
    fail("--grey and --augment belong to patches; add --patches SIDE");
  Preprocessing fitted(
      {}, data.shape, data.column_names,
      {reader, !data.values.defined() || detail::picture_shape(data.shape) ? detail::brightest(data) : 0,
       data.sites, "", data.first_index});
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
  if (!options.binarise.empty()) {
    const auto so_far = fitted.apply(data, seed);
    warn_of_outsized_column(so_far);
    steps.push_back((reader > 2 ? fit_binarising_beside_bits : fit_binarising)(so_far, options.binarise));
  }
  if (options.spins) steps.push_back({"spins"});
  if (options.standardise) steps.push_back(fit_standardising(fitted.apply(data, seed)));
  if (!options.whiten.empty())
    steps.push_back(fit_whitening(fitted.apply(data, seed), options.whiten, options.components, reader));
  return fitted;
}

}  // namespace harmonium
