// The CUDA back end. A region's kernels are printed, loaded and tried when they are first needed on a device.
#include "backend/cuda/regions.hpp"

#include <mutex>

#include "backend/backend.hpp"
#include "backend/cuda/trial.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

struct LoadedRegion {
  RegionForm form;
  std::vector<RegionPass> passes;
  Accelerator::Launch launch{};  // Empty if the kernels are not to be trusted.
};

/// By source, and the device's number. Never destroyed, since the driver may be gone by then.
auto& loaded_regions() {
  static auto* all = new std::map<std::pair<std::string, int>, LoadedRegion>;
  return *all;
}
std::mutex loading_regions;

/// Names it by the energy's operations that it comes from.
std::string title_of_region(const Step& step) {
  std::set<std::string> origins;
  for (const auto* node : step.nodes) origins.insert(node->origin);
  origins.erase("");
  return fmt::format("the fused region that gives %{} ({})", step.results.front()->id,
                     fmt::join(origins, ", "));
}

const LoadedRegion& load_region(const Step& step, const RegionForm& form, torch::Device device) {
  const auto [text, passes] = print_region(form);
  const std::pair<std::string, int> key(text, device.index());
  // Compiling is slow, and a warning may wait for an interpreter, so neither holds the lock.
  std::unique_lock lock(loading_regions);
  if (const auto known = loaded_regions().find(key); known != loaded_regions().end()) return known->second;
  lock.unlock();
  LoadedRegion region{form, passes};
  try {
    std::vector<std::string> names;
    for (const auto& pass : passes) names.push_back(pass.name);
    const auto launch = Accelerator::of(device)->load(cuda_prelude + text, names, device);
    verify_region(form, passes, launch, device, std::bind_front(run_by_aten, form));
    region.launch = launch;
  } catch (const Error& reason) {
    warn(fmt::format("{} runs as LibTorch's operations, which is slower: {}", title_of_region(step),
                     reason.what()));
  }
  lock.lock();
  return loaded_regions().emplace(key, region).first->second;
}

class RegionOnDevice {
 public:
  explicit RegionOnDevice(Step step) : step_(std::move(step)) {}

  void operator()(Frame& frame) {
    std::vector<Tensor> arrays;
    const auto add_array = [&](const Node* node, const Value& value) {
      auto shape = sizes_of(*node, frame.rows);
      for (size_t axis = 0; axis < 3; ++axis)
        shape[axis] = value.strides[axis] == 0 ? std::min<int64_t>(1, shape[axis]) : shape[axis];
      arrays.push_back(value.memory.as_strided(shape, value.strides, value.offset));
    };
    for (const auto* input : step_.inputs) add_array(input, frame[input]);
    for (const auto* result : step_.results) add_array(result, frame.allocate(result));
    const auto sizes = sizes_of(*step_.domain, frame.rows);
    if (sizes[0] == 0) {
      for (size_t i = step_.inputs.size(); i < arrays.size(); ++i) arrays[i].zero_();
      return;
    }
    const auto form = form_of(step_.instructions, step_.inputs.size(), sizes, arrays);
    const auto& [its_form, passes, launch] = loaded(form, arrays.front().device());
    launch&& fits_kernels(passes, sizes) ? launch_region(passes, launch, sizes, arrays)
                                         : run_by_aten(form, sizes, arrays);
  }

 private:
  const LoadedRegion& loaded(const RegionForm& form, torch::Device device) {
    const Variant variant(device.index(), form.single, form.axes, form.strides);
    std::unique_lock lock(loading_regions);
    if (const auto known = variants_.find(variant); known != variants_.end()) return *known->second;
    lock.unlock();
    const auto& region = load_region(step_, form, device);
    lock.lock();
    return *(variants_[variant] = &region);
  }

  using Variant = std::tuple<int, bool, AxisSet, decltype(RegionForm::strides)>;
  Step step_;
  std::map<Variant, const LoadedRegion*> variants_;
};

struct CudaBackend : Backend {
  Kernel compile(const Step& step) const override {
    return step.role == OpRole::pointwise ? RegionOnDevice(step) : Backend::compile(step);
  }
  bool fuses() const override { return true; }
};

}  // namespace

std::map<std::string, RegionForm> generated_regions() {
  const std::scoped_lock lock(loading_regions);
  std::map<std::string, RegionForm> forms;
  for (const auto& [key, region] : loaded_regions()) forms.emplace(key.first, region.form);
  return forms;
}

const Backend& cuda_backend() {
  static const CudaBackend backend;
  return backend;
}

}  // namespace harmonium::detail
