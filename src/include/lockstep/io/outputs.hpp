#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::io {

/// Who wrote a file that has the name of an output.
enum class Origin {
  /// Not this command, for all that it can tell. The command is refused.
  unknown,
  /// This command, from other inputs. The file is moved into a folder `earlier-N`.
  other_job,
  /// The file is replaced.
  same_job,
};

/// The files that a command writes in one folder, and the rule by which every command replaces
/// files: only its own of the same job, only once all the new ones are whole, and with their
/// permissions. Without `commit` or `set_aside`, the folder's files stay as they were.
class Outputs {
 public:
  using Recogniser = std::function<Origin(const std::filesystem::path& file)>;

  /// An empty `folder` is the current one. `objection` ends the sentence "FILE exists, and ...",
  /// and gives the remedy.
  Outputs(std::filesystem::path folder, std::string objection);
  ~Outputs();
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;

  /// Adds outputs, by names relative to the folder. Throws BadInput if a file of unknown origin has
  /// one of the names and is not empty. `recognise` is asked again before anything changes.
  void expect(std::set<std::string> names, Recogniser recognise);

  /// A hidden, private folder in which to write the outputs, under their names. Whatever else is
  /// written there is removed.
  const std::filesystem::path& drafts();

  /// Gives the drafts their names, in the order of the calls to `expect`. An output without a draft
  /// is no longer wanted, so what the same job left under its name is removed. Returns as
  /// `set_aside` does.
  std::string commit();

  /// Only moves other jobs' files out of the way, in the order of the calls to `expect`. Returns a
  /// sentence that tells the user where they went; empty if there were none.
  std::string set_aside();

 private:
  struct Group {
    std::set<std::string> names;
    Recogniser recognise;
  };

  Origin origin_of(const std::string& name, const Recogniser& recognise) const;
  std::filesystem::path first_existing() const;

  std::filesystem::path folder_;
  std::string objection_;
  std::vector<Group> groups_;
  std::filesystem::path drafts_;
};

/// For a file that is its command's own by its content, and belongs to no job in particular.
inline Origin same_job_if(bool recognised) {
  return recognised ? Origin::same_job : Origin::unknown;
}

/// Whether a file has `text` at `offset`. False if it cannot be read.
bool has_text(const std::filesystem::path& file, std::string_view text, std::size_t offset = 0);
/// Whether `file` holds `contents` and nothing else.
bool holds_exactly(const std::filesystem::path& file, std::string_view contents);
/// Whether `file` began as an HDF5 file of Lockstep's, even if it has been damaged since.
bool has_checksum_header(const std::filesystem::path& file);
/// Whether `name` is that of a folder of `Outputs::drafts`.
bool names_drafts(std::string_view name);

}  // namespace lockstep::io
