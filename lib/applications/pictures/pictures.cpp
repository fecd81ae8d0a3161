// What a run does for pictures: it draws the filters.
#include "data/patches.hpp"
#include "harmonium/files.hpp"
#include "harmonium/report.hpp"
#include "runs/application.hpp"

namespace harmonium::detail {
namespace {

class Pictures : public Application {
 public:
  std::vector<Path> draw(const SavedModel& saved, const Path& folder) const override {
    std::vector<Path> files;
    if (!picture_shape(saved.preprocessing.input_shape())) return files;
    for (const auto& [parameter, picture] : draw_filters(saved))
      save_png(files.emplace_back(folder / fmt::format("filters-{}.png", parameter)), picture);
    return files;
  }
};

const bool runs_pictures = register_application<Pictures>();

}  // namespace
}  // namespace harmonium::detail
