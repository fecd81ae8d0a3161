#include "data/patches.hpp"
#include "harmonium/restoration.hpp"
#include "model/layer.hpp"
#include "runs/report/sections.hpp"

namespace harmonium::detail {
namespace {

void add_restoration(Report& report) {
  report.page.section(
      "Restored pictures",
      "Noisy, restored and clean, from left to right. The noise is the one that the model was "
      "trained with, or else a tenth of the pictures' range.");
  report.for_each_energy([&](const ReportedRun& run) {
    run.require_density();
    if (!is_real(run.model().visible_layer().front().units)) return;
    for (size_t i = 0; i < run.pictures.size(); ++i) {
      const auto clean = run.pictures[i].to(torch::kFloat).unsqueeze(0);
      const bool bytes = run.pictures[i].scalar_type() == torch::kByte;
      const double least = bytes ? 0 : clean.min().item<double>();
      const double range = bytes ? 255 : std::max(clean.max().item<double>() - least, 1e-30);
      const auto& preprocessing = run.saved.preprocessing;
      const auto unit = preprocessing.invert(torch::ones({1, run.data.test.values.size(1)}), true);
      const bool trained =
          run.saved.training_noise > 0 && std::ranges::none_of(preprocessing.steps(), [](const auto& step) {
            return step.arrays.contains("backward");
          });
      const double noise = trained ? run.saved.training_noise * unit.mean().item<double>() : range / 10;
      const auto noisy = clean + noise * torch::randn(clean.sizes(), make_generator(report.spec.seed + i));
      const auto restored = restore(run.saved, noisy, {}, {.noise = noise, .steps = 100});
      const auto psnr = [&](const Tensor& x) {
        return 20 * std::log10(range) - 10 * (x - clean).square().mean().log10().item<double>();
      };
      const auto strip =
          torch::constant_pad_nd((torch::cat({noisy, restored, clean}) - least) * (255 / range), {1, 1}, 255);
      report.page.picture(fmt::format("restored-{}-{}", run.index + 1, i + 1),
                          fmt::format("{}: noise {:.3g}, from {:.1f} dB to {:.1f} dB", run.name, noise,
                                      psnr(noisy), psnr(restored)),
                          torch::cat(strip.unbind(), 2).round().clamp(0, 255).to(torch::kByte));
    }
  });
}

const bool reports_restored_pictures = register_section(90, "restore", add_restoration);

}  // namespace
}  // namespace harmonium::detail
