#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

// What the layouts for re-identification share.

namespace lockstep::data {

struct ReidImage {
  /// Relative to the source's root.
  std::string file;
  std::string identity;
  std::int32_t camera = 0;
};

using ReidImages = std::vector<ReidImage>;

/// One dataset.
struct ReidSplits {
  ReidImages train;
  ReidImages query;
  ReidImages gallery;
  /// As in Manifest.
  bool unsplit = false;
};

/// Which test set of a dataset that has several.
enum class TestSize { whole, small, medium, large };

/// Which dataset a layout is to read, and what of it. It may read more.
struct ReidRequest {
  /// Relative to the source's root.
  std::string folder;
  bool train = true;
  bool test = true;
  /// `train` is to hold the test images too, under identities that sort as fast-reid's do.
  bool combine_all = false;
  TestSize size = TestSize::whole;
};

/// "0002", "2" and "2.0" are one identity.
std::string identity_named(const std::string& text);

/// "train", "query", "gallery" or "test", which stands for val too; or "".
std::string reid_split_named(const std::string& name);

/// For a file whose name begins with IDENTITY_cCAMERA.
std::optional<ReidImage> parse_reid_name(const std::string& file);

/// The images at any depth in `folder`, which are added to the source's files. Collective.
std::vector<std::string> collect_images(Source& source, const std::string& folder);

/// If all of these images have one camera, each gets its own, so that any other can be its match.
void tell_cameras_apart(Source& source, const std::vector<ReidImages*>& splits);

/// `images` are by split, as `reid_split_named` gives them, with "" for a dataset that has none.
/// Holds out identities and chooses queries where the dataset leaves that open.
ReidSplits complete_splits(Source& source, const ReidRequest& request,
                           std::map<std::string, ReidImages> images);

/// Identity -1 marks images that are neither a match nor a stranger.
void drop_junk(Source& source, ReidImages& images);

struct IdentityUse {
  std::string identity;
  /// A file, or a line of one.
  std::string where;
};

/// Refuses identities that are both trained on and tested. If no other is trained on, it marks the
/// source instead, so that its scores are labelled.
void check_tested_identities(Source& source, const std::vector<IdentityUse>& trained,
                             const std::vector<IdentityUse>& tested);

ReidSplits read_market(Source& source, const ReidRequest& request);
ReidSplits read_veri(Source& source, const ReidRequest& request);
ReidSplits read_msmt(Source& source, const ReidRequest& request);
ReidSplits read_vehicleid(Source& source, const ReidRequest& request);
ReidSplits read_veriwild(Source& source, const ReidRequest& request);
ReidSplits read_people(Source& source, const ReidRequest& request);
/// Takes the splits of a source that was read as class folders.
ReidSplits people_of_classes(Source& source, const ReidRequest& request);
/// The request's folder may also be one table.
ReidSplits read_tables(Source& source, const ReidRequest& request);

/// Whether `file` is a CSV or TSV file with the columns that read_tables needs, or most of them.
bool is_reid_table(const std::filesystem::path& file);

/// Moves about a fifth of the identities from `train` to the result, each by its name alone; or
/// none, if that would leave nothing to train on or no query with a match.
ReidImages hold_out_identities(ReidImages& train);

/// Indices into the test images.
struct QueryChoice {
  std::vector<Index> query;
  std::vector<Index> gallery;
};

QueryChoice choose_queries(const ReidImages& test);

}  // namespace lockstep::data
