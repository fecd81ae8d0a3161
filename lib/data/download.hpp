#pragma once

#include <vector>

#include "files/bytes.hpp"

namespace harmonium::detail {

struct Remote {
  std::string url;
  const char* algorithm;
  std::string checksum;  ///< Of the unpacked bytes if the file is a plain ".gz", and else of the file.
  /// For a ".tar.gz": the files to take from it.
  std::vector<std::string> members{};
};

/// $HARMONIUM_DATA, or the user's cache folder.
Path data_folder();

/// The file `name` of a named set, downloaded first if it is not in the set's folder. A failure leaves
/// nothing behind, and says which file to put where.
Path local_file(const std::string& set, const std::string& name, const Remote& remote);

}  // namespace harmonium::detail
