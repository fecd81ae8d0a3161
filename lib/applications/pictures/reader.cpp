// PNG files, and folders of them, as data.
#include <set>

#include "data/load.hpp"
#include "data/patches.hpp"
#include "files/png.hpp"
#include "util/memory.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

/// `above` holds the folders that lead here, so that a link back to one of them is not followed.
void list_files(const Path& folder, int reader, std::set<Path> above, std::set<Path>& files) {
  if (!above.insert(std::filesystem::canonical(folder)).second) return;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const auto name = entry.path().filename().string();
    const bool hidden = name.starts_with('.') || (reader > 1 && name == "__MACOSX");
    if (!entry.is_directory()) {
      if (!hidden) files.insert(entry.path());
    } else if (reader > 1 ? !hidden : !entry.is_symlink()) {
      list_files(entry.path(), reader, above, files);
    }
  }
}

Tensor read_picture(std::string_view bytes, int reader) {
  return reader > 1 ? parse_png(bytes) : parse_png_as_displayed(bytes);
}

/// Every PNG picture in a folder and its subfolders, in the order of their paths. Subfolders give labels.
/// Hidden folders are skipped and links are followed, except by reader 1.
std::optional<Dataset> read_pictures(const Path& folder, const ReadOptions& options) {
  const auto reader = options.reader;
  std::set<Path> files;
  list_files(folder, reader, {}, files);
  int64_t others = 0;
  std::erase_if(files, [&](const Path& file) {
    const auto extension = lower_case(file.extension().string());
    if (std::set<std::string>{".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp"}.contains(extension))
      ++others;
    return extension != ".png";
  });
  if (files.empty())
    fail("{} holds no PNG pictures and no .npy files; name a file, or convert the pictures to PNG",
         folder.string());
  if (others > 0)
    warn(fmt::format("{} pictures in {} are not PNG and were left out", others, folder.string()));

  Dataset data;
  std::map<Path, int64_t> classes;
  std::vector<int64_t> labels;
  double bytes = 0;
  for (const auto& file : files) {
    const auto content = read_file(file);
    data.pictures.push_back(naming_file(file, [&] { return read_picture(content, reader); }));
    if (data.pictures.back().dtype() != data.pictures.front().dtype())
      fail("one of {} and {} has 8 bits and the other 16, so their scales differ; convert one kind",
           files.begin()->string(), file.string());
    labels.push_back(classes.emplace(file.parent_path(), std::ssize(classes)).first->second);
    bytes += static_cast<double>(data.pictures.back().nbytes());
    require_memory(2 * bytes, "the folder " + folder.string(), "use fewer pictures");
  }
  const auto first = data.pictures.front();
  if (std::ranges::all_of(data.pictures,
                          [&](const Tensor& x) { return x.sizes().slice(1) == first.sizes().slice(1); })) {
    const auto channels =
        std::ranges::max(data.pictures, {}, [](const Tensor& x) { return x.size(0); }).size(0);
    for (auto& picture : data.pictures) picture = with_channels(picture, channels);
    data = Dataset(torch::stack(data.pictures).squeeze(1));
  }
  if (classes.size() == 1 && classes.begin()->first.lexically_relative(folder) == ".") return data;
  data.labels = torch::tensor(labels);
  data.label_names.resize(classes.size());
  for (const auto& [path, label] : classes) data.label_names[label] = path.lexically_relative(folder);
  return data;
}

std::optional<Dataset> read_png(std::string_view bytes, const ReadOptions& options) {
  if (!bytes.starts_with(png_magic)) return std::nullopt;
  return read_picture(bytes, options.reader).unsqueeze(0).squeeze(1);
}

const bool reads_pictures = register_reader({.folder = read_pictures, .binary = read_png});

}  // namespace
}  // namespace harmonium::detail
