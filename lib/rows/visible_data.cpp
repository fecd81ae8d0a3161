#include "rows/visible_data.hpp"

#include "model/cache.hpp"
#include "model/layer.hpp"
#include "rows/chunks.hpp"
#include "util/fail.hpp"
#include "util/upload.hpp"

namespace harmonium {
namespace detail {
namespace {

void require_support(const Dataset& data, int64_t first, const Block& block, bool takes_means) {
  const auto& units = block.units;
  const auto refuse = [&](const auto& is_bad, const std::string& takes) {
    refuse_first(data, first, units.count(), is_bad,
                 fmt::format("but block '{}' takes {}", block.name, takes));
  };
  if (takes_means && units.discrete() && units.states == 1) {
    refuse(
        [&](const Tensor& x) { return (x.to(torch::kDouble) < low_state(units)) | (x > 1); },
        fmt::format("values from {} to 1; scale the data, as with --divide, or choose a model of real units",
                    low_state(units)));
  } else if (has_steps(units) || has_chart(units) || units.states > 1) {
    refuse([&](const Tensor& x) { return outside_support(units, x); },
           fmt::format(fmt::runtime(support_of(units).takes),
                       is_ordered(units) ? std::llround(units.high) : units.states - 1, units.support));
  }
}

/// NaN is a hole.
void require_domain(const Dataset& data, int64_t first, const Units& units) {
  for (int64_t row = 0; const auto& chunk : row_chunks(data.values.narrow(1, first, units.width()))) {
    if (const auto fault = domain_of(units).first_fault(units, chunk.to(torch::kCPU, torch::kDouble)))
      fail("row {}, {} (counting from 0) {}", source_row(data, row + fault->row),
           describe_column(data, first + fault->column), fault->complaint);
    row += chunk.size(0);
  }
}

Tensor normalised_weights(const Dataset& data) {
  if (!data.weights.defined()) return {};
  const auto weights = data.weights.to(torch::kDouble);
  if (weights.sizes() != c10::IntArrayRef(data.rows())) {
    fail("there are weights of shape {} for {} rows; give one for each row", weights.sizes().vec(),
         data.rows());
  }
  const auto bad = (weights.isfinite() & (weights >= 0)).logical_not().nonzero();
  if (bad.numel() > 0) {
    const auto row = bad[0].item<int64_t>();
    fail("the weight of row {} is {}, but weights must be finite and not negative", source_row(data, row),
         weights[row].item<double>());
  }
  if (weights.sum().item<double>() == 0) fail("every row has weight 0; give some a positive weight");
  return weights / weights.mean();
}

/// 1 is a value of every support, and serves for a column that has none.
Tensor filled_from_columns(const Tensor& values, const Tensor& holes) {
  auto filled = values.cpu().clone();
  auto generator = make_generator(0);
  for (int64_t column = 0; column < values.size(1); ++column) {
    const auto cells = filled.select(1, column), missing = holes.select(1, column);
    const auto known = cells.masked_select(~missing);
    cells.copy_(torch::where(missing,
                             known.numel() == 0 ? torch::ones_like(cells)
                                                : known.take(torch::randint(known.numel(), cells.sizes(),
                                                                            generator, torch::kLong)),
                             cells));
  }
  return filled;
}

/// A code of −1 leaves every state off.
Tensor as_one_hot(const Tensor& codes, int64_t states, caffe2::TypeMeta type) {
  const auto index = codes.to(torch::kLong).unsqueeze(2);
  return torch::zeros({codes.size(0), codes.size(1), states}, codes.options().dtype(type))
      .scatter_(2, index.clamp_min(0), (index >= 0).to(type))
      .flatten(1);
}

}  // namespace

VisibleData::VisibleData(const Model& model, const Dataset& data, bool allow_holes)
    : layer_(model.visible_layer()),
      options_(model.tensor_options()),
      takes_means_(ModelCache::of(model)->takes_means),
      allow_holes_(allow_holes) {
  take(data);
}

VisibleData VisibleData::with_rows(const Dataset& data) const {
  auto other = *this;
  other.take(data);
  return other;
}

void VisibleData::take(const Dataset& data) {
  require_table(data);
  values_ = data.values;
  if (values_.size(1) != file_columns(layer_)) {
    fail("the data have {} columns and the model takes {}; {}", values_.size(1), file_columns(layer_),
         values_.size(0) == file_columns(layer_) ? "add --transpose"
                                                 : "give data of the kind that it was made for");
  }
  auto whole = data;
  holes_ = allow_holes_ && has_holes(data) ? values_.isnan().cpu() : Tensor();
  if (holes_.defined()) whole.values = values_ = filled_from_columns(values_, holes_);
  require_finite(whole);
  int64_t first = 0;
  for (const auto& block : layer_) {
    const auto& units = block.units;
    auto given = whole;  // A hole must not take the blame for the cell that it copies.
    if (holes_.defined()) given.values = values_.masked_fill(holes_, 1);
    has_domain(units) ? require_domain(data, first, units)
                      : require_support(given, first, block, takes_means_);
    if (holes_.defined() && has_domain(units)) {  // Cells from other rows would not make a point of it.
      const auto own = values_.narrow(1, first, units.width());
      auto generator = make_generator(0);
      own.copy_(domain_of(units).spread(units, {own.contiguous(), holes_.narrow(1, first, units.width())},
                                        generator));
    }
    first += units.count();
  }
  weights_ = normalised_weights(data);
}

VisibleData VisibleData::with_blank_holes() const {
  auto blank = *this;
  if (holes_.defined()) blank.values_ = values_.masked_fill(std::exchange(blank.holes_, {}), -1);
  return blank;
}

std::optional<VisibleData> VisibleData::on_device(int64_t bytes) const {
  const auto device = options_.device();
  if (holes_.defined() || (values_.device() != device && static_cast<int64_t>(values_.nbytes()) > bytes))
    return std::nullopt;
  auto copy = *this;
  copy.values_ = values_.to(device);
  if (weights_.defined()) copy.weights_ = weights_.to(options_);
  return copy;
}

Batch VisibleData::batch(const Tensor& row_indices) const {
  const auto rows = values_.index_select(0, row_indices.to(values_.device()));
  std::vector<Tensor> blocks;
  int64_t first = 0;
  for (const auto& block : layer_) {
    const auto part = layer_.size() == 1 ? rows : rows.narrow(1, first, block.units.count());
    const auto states = block.units.states;
    blocks.push_back(uploaded(states > 1 ? as_one_hot(part, states, options_.dtype()) : part, options_));
    if (has_domain(block.units)) blocks.back() = domain_of(block.units).nearest(block.units, blocks.back());
    first += block.units.count();
  }
  return {join_blocks(blocks),
          weights_.defined() ? uploaded(weights_.index_select(0, row_indices.to(weights_.device())), options_)
                             : Tensor()};
}

Tensor VisibleData::draw_indices(int64_t count, Generator& generator) const {
  const auto points = torch::rand({count}, generator, torch::kDouble) * rows();
  return (weights_.defined() ? torch::searchsorted(weights_.cpu().cumsum(0), points, false, true)
                             : points.to(torch::kLong))
      .clamp_max(rows() - 1);
}

VisibleData VisibleData::sample(int64_t count, Generator generator) const {
  auto chosen = torch::randperm(rows(), generator).slice(0, 0, count);
  VisibleData part = *this;
  if (weights_.defined() && rows() > count) {
    chosen = draw_indices(count, generator);
    part.weights_ = Tensor();
  } else if (weights_.defined()) {
    part.weights_ = weights_.index_select(0, chosen.to(weights_.device()));
  }
  part.holes_ = Tensor();
  part.values_ = values_.index_select(0, chosen.to(values_.device()));
  return part;
}

Tensor VisibleData::with_holes(const Tensor& row_indices) const {
  return holes_.defined() ? row_indices.masked_select(holes_.index_select(0, row_indices).any(1))
                          : row_indices.slice(0, 0, 0);
}

Tensor VisibleData::observed(const Tensor& row_indices) const {
  std::vector<int64_t> sources;
  for (int64_t column = 0; const auto& block : layer_) {
    for (int64_t unit = 0; unit < block.units.count(); ++unit)
      sources.insert(sources.end(), block.units.states, column++);
  }
  const auto holes = holes_.defined() ? holes_.index_select(0, row_indices)
                                      : torch::zeros({row_indices.size(0), values_.size(1)}, torch::kBool);
  return uploaded(~holes.index_select(1, torch::tensor(sources)), options_.dtype(torch::kBool));
}

void VisibleData::fill(const Tensor& row_indices, const Tensor& v) {
  const auto cells = to_file_columns(layer_, v).to(values_.options());
  values_.index_copy_(
      0, row_indices,
      torch::where(holes_.index_select(0, row_indices), cells, values_.index_select(0, row_indices)));
}

Tensor with_free_units(const Model& model, const Dataset& data) {
  return VisibleData(model, data, /*allow_holes=*/true).with_free_units(torch::arange(data.rows()));
}

int64_t file_columns(const Layer& layer) {
  int64_t columns = 0;
  for (const auto& block : layer) columns += block.units.count();
  return columns;
}

Tensor to_file_columns(const Layer& layer, const Tensor& v) {
  auto blocks = split_blocks(layer, v);
  for (size_t i = 0; i < layer.size(); ++i) {
    const auto states = layer[i].units.states;
    if (states > 1) blocks[i] = blocks[i].unflatten(1, {-1, states}).argmax(2).to(v.dtype());
  }
  return join_blocks(blocks);
}

void warn_of_awkward_data(const Model& model, const Dataset& data, bool tuned) {
  if (any_units(model.visible_layer(), has_steps) || any_units(model.visible_layer(), has_domain)) return;
  const auto columns = summarise(data);
  const auto constant = (columns.least == columns.greatest).nonzero();
  if (constant.numel() > 0) {
    warn(
        fmt::format("{} is constant{}, so no density fits it; leave it out with --drop-columns, or add noise "
                    "with --dequantise",
                    describe_column(data, constant[0].item<int64_t>()),
                    constant.numel() > 1 ? fmt::format(" (as are {} more)", constant.numel() - 1) : ""));
  }
  const auto scale = (columns.mean.square() + columns.deviation.square()).max().sqrt().item<double>();
  if (scale > (tuned ? 11 : 5) || scale < 0.05) {
    warn(
        fmt::format("the data have a scale of {:.3g} (values from {:.4g} to {:.4g}), and the defaults suit a "
                    "scale of 1; add --standardise",
                    scale, columns.least.min().item<double>(), columns.greatest.max().item<double>()));
  }
}

}  // namespace detail

Batch to_batch(const Model& model, const Dataset& data) {
  return detail::VisibleData(model, data).batch(0, data.rows());
}

}  // namespace harmonium
