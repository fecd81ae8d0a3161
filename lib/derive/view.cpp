#include "derive/view.hpp"

#include "model/cache.hpp"
#include "model/layer.hpp"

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
  explicit InCharts(Model& whole) : View(whole) {
    auto [visible, hidden] = ModelCache::layers_of(*this);
    visible = whole.visible_layer();
    hidden = whole.hidden_layer();
    for (size_t i = 0; i < whole.modelled_layer().size(); ++i) {
      if (has_chart(visible[i].units)) visible[i].units = real(visible[i].units.shape);
    }
    ModelCache::of(*this)->scored_columns = width(whole.modelled_layer());
  }

  Tensor energy(const Tensor& x, const Hidden& h) override {
    auto total = whole_.energy(map_blocks(whole_.modelled_layer(), x, from_line), h);
    for (const auto& [name, units, offset] : whole_.modelled_layer()) {
      if (has_chart(units)) total = total - log_slope(units, x.narrow(1, offset, units.width())).sum(1);
    }
    return total;
  }
};

class WithSampledUnits : public View {
 public:
  explicit WithSampledUnits(Model& whole) : View(whole) {
    ModelCache::layers_of(*this) = std::pair(whole.visible_layer(), whole.hidden_layer());
    force_sampled_path();
  }

  Tensor energy(const Tensor& v, const Hidden& h) override { return whole_.energy(v, h); }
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
std::shared_ptr<View> view_in_charts(Model& whole) { return std::make_shared<InCharts>(whole); }

}  // namespace harmonium::detail
