#include "derive/view.hpp"

#include <c10/util/ScopeExit.h>

#include <ranges>

#include "families/registry.hpp"
#include "model/cache.hpp"
#include "model/layer.hpp"
#include "model/levels.hpp"

namespace harmonium::detail {
namespace {

class GivenContext : public View {
 public:
  explicit GivenContext(Model& whole) : View(whole) {
    auto [visible, hidden] = ModelCache::layers_of(*this);
    hidden = whole.modelled_layer();
    const auto& all = whole.visible_layer();
    visible.assign(all.begin() + std::ssize(hidden), all.end());
    visible.insert(visible.end(), whole.hidden_layer().begin(), whole.hidden_layer().end());
    for (int64_t offset = 0; auto& block : visible)
      block.offset = std::exchange(offset, offset + block.units.width());
  }

  Tensor energy(const Tensor& given, const Hidden& modelled) override {
    std::vector<Tensor> parts;
    for (const auto& block : hidden_layer())
      parts.push_back(modelled[block.name].reshape({-1, block.units.width()}));
    parts.push_back(given.narrow(1, 0, whole_.context_width()));
    return whole_.energy(torch::cat(parts, 1),
                         Hidden(whole_.hidden_layer(), given.slice(1, whole_.context_width())));
  }
};

class InCharts : public View {
 public:
  InCharts(Model& whole, const Layer& scored, std::set<int64_t> squared)
      : View(whole), squared_(std::move(squared)) {
    auto [visible, hidden] = ModelCache::layers_of(*this);
    visible = whole.visible_layer();
    hidden = whole.hidden_layer();
    for (auto& block : visible) {
      if (std::ranges::count(scored, block.offset, &Block::offset) == 0) {
        ModelCache::of(*this)->unscored.insert(block.offset);
      } else if (is_curved(block.units)) {
        mapped_.push_back(block);
        block.units = real(block.units.shape);
      }
    }
  }

  Tensor energy(const Tensor& x, const Hidden& h) override {
    auto total = whole_.energy(points_at(mapped_, squared_, x), h);
    for (const auto& [name, units, offset] : mapped_) {
      if (has_chart(units)) total = total - log_slope(units, x.narrow(1, offset, units.width())).sum(1);
    }
    return total;
  }

 private:
  Layer mapped_;
  std::set<int64_t> squared_;
};

/// `x` with `function(block, its columns)` in those of the blocks that are curved.
Tensor with_curved(const Layer& blocks, const Tensor& x,
                   const std::function<Tensor(const Block&, const Tensor&)>& function) {
  std::vector<Tensor> parts;
  int64_t done = 0;
  for (const auto& block : blocks) {
    if (!is_curved(block.units)) continue;
    if (block.offset > done) parts.push_back(x.slice(1, done, block.offset));
    parts.push_back(function(block, x.narrow(1, block.offset, block.units.width())));
    done = block.offset + block.units.width();
  }
  if (done < x.size(1)) parts.push_back(x.slice(1, done));
  return join_blocks(parts);
}

class WithSampledUnits : public View {
 public:
  explicit WithSampledUnits(Model& whole) : View(whole) {
    ModelCache::layers_of(*this) = std::pair(whole.visible_layer(), whole.hidden_layer());
    force_sampled_path();
  }

  Tensor energy(const Tensor& v, const Hidden& h) override { return whole_.energy(v, h); }
};

class OverLevels : public View {
 public:
  OverLevels(Model& whole, bool scored) : View(whole) {
    constexpr auto name = "level of noise";
    const auto modelled = whole.modelled_layer();
    for (const auto& block : modelled) visible(block.name, block.units);
    scored ? visible(name, real(1)) : context(name, real(1));
    for (const auto& block : whole.visible_layer() | std::views::drop(modelled.size()))
      context(block.name, block.units);
    ModelCache::layers_of(*this).second = whole.hidden_layer();
  }

  Tensor energy(const Tensor& x, const Hidden& h) override {
    auto& levels = ModelCache::of(whole_)->levels;
    const auto own = level_at(whole_, x.narrow(1, width(whole_.modelled_layer()), 1));
    const auto put_back = c10::make_scope_exit([&, before = std::exchange(levels, own)] { levels = before; });
    return whole_.energy(without_level_column(whole_, x), h);
  }
};

}  // namespace

View::View(Model& whole) : whole_(whole) {
  register_module("whole", std::shared_ptr<Module>(std::shared_ptr<void>(), &whole));
}

void View::follow() {
  const auto& whole = *ModelCache::of(whole_);
  auto& own = *ModelCache::of(*this);
  own.name = whole.name.empty() ? whole_.name() : whole.name;
  own.force_general_path = whole.force_general_path;
  own.force_fast_path = whole.force_fast_path;
  own.assumed_smooth = whole.assumed_smooth;
}

std::shared_ptr<View> view_given_context(Model& whole) { return std::make_shared<GivenContext>(whole); }
std::shared_ptr<View> view_with_sampled_units(Model& whole) {
  return std::make_shared<WithSampledUnits>(whole);
}

View& view_over_levels(Model& whole, bool scored) {
  require_levels(whole);
  auto& cache = *ModelCache::of(whole);
  auto& view = cache.level_views.at(scored ? 1 : 0);
  if (!view) view = std::make_shared<OverLevels>(whole, scored);
  view->follow();
  view->force_sampled_path(cache.force_sampled_path);
  ModelCache::of(*view)->unchanged = cache.unchanged;
  return *view;
}

Tensor with_level_column(const Model& whole, const Tensor& v, const Tensor& coordinates) {
  const auto modelled = width(whole.modelled_layer());
  return torch::cat({v.slice(-1, 0, modelled), coordinates, v.slice(-1, modelled)}, -1);
}

Tensor without_level_column(const Model& whole, const Tensor& x) {
  const auto modelled = width(whole.modelled_layer());
  const auto before = x.slice(-1, 0, modelled);
  return whole.context_width() == 0 ? before : torch::cat({before, x.slice(-1, modelled + 1)}, -1);
}

std::shared_ptr<View> view_in_charts(Model& whole, const Layer& scored, const std::set<int64_t>& squared) {
  return std::make_shared<InCharts>(whole, scored, squared);
}

bool is_curved(const Units& units) { return has_chart(units) || (is_compact(units) && !is_angle(units)); }

Tensor coordinates_of(const Layer& blocks, const std::set<int64_t>& squared, const Tensor& v) {
  return with_curved(blocks, v, [&](const Block& block, const Tensor& x) {
    const auto& units = block.units;
    return has_chart(units) ? to_line(units, x)
                            : domain_of(units).coordinates(units, x, squared.contains(block.offset));
  });
}

Tensor points_at(const Layer& blocks, const std::set<int64_t>& squared, const Tensor& t) {
  return with_curved(blocks, t, [&](const Block& block, const Tensor& x) {
    const auto& units = block.units;
    return has_chart(units) ? from_line(units, x)
                            : domain_of(units).point(units, x, squared.contains(block.offset));
  });
}

}  // namespace harmonium::detail
