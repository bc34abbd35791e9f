#include "lockstep/data/pack/pack_ranks.hpp"

#include <cstring>
#include <string_view>

#include "lockstep/base/error.hpp"
#include "lockstep/comm/world.hpp"

namespace lockstep::data {
namespace {

void put(std::string& message, Index number) {
  message.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void put(std::string& message, const WorkResult& findings) {
  put(message, std::ssize(findings.texts));
  for (const std::string& text : findings.texts) {
    put(message, std::ssize(text));
    message += text;
  }
  put(message, std::ssize(findings.numbers));
  for (const Index number : findings.numbers) put(message, number);
}

Index take_number(std::string_view& message) {
  Index number = 0;
  std::memcpy(&number, message.data(), sizeof(number));
  message.remove_prefix(sizeof(number));
  return number;
}

WorkResult take_findings(std::string_view& message) {
  WorkResult findings;
  findings.texts.resize(take_number(message));
  for (std::string& text : findings.texts) {
    const Index length = take_number(message);
    text = message.substr(0, length);
    message.remove_prefix(length);
  }
  findings.numbers.resize(take_number(message));
  for (Index& number : findings.numbers) number = take_number(message);
  return findings;
}

}  // namespace

int PackRanks::rank() const {
  return world_ ? world_->rank() : 0;
}

int PackRanks::size() const {
  return world_ ? world_->size() : 1;
}

void PackRanks::advance() const {
  if (world_) world_->poll();
  if (advance_) advance_();
}

std::string PackRanks::on_root(const std::function<std::string()>& work) const {
  return world_ ? world_->on_root(work) : work();
}

std::vector<std::string> PackRanks::gather(const std::string& own) const {
  return world_ ? world_->all_gather(own) : std::vector{own};
}

std::vector<WorkResult> PackRanks::share(Index count,
                                         const std::function<WorkResult(Index)>& work) const {
  require_same(std::to_string(count));
  std::string own;
  for (Index piece = rank(); piece < count; piece += size()) {
    put(own, work(piece));
    advance();
  }
  const std::vector<std::string> messages = gather(own);
  std::vector<std::string_view> unread(messages.begin(), messages.end());
  std::vector<WorkResult> all(count);
  for (Index piece = 0; piece < count; ++piece) all[piece] = take_findings(unread[piece % size()]);
  return all;
}

void PackRanks::require_same(const std::string& digest) const {
  const std::vector<std::string> digests = gather(digest);
  for (int other = 1; other < size(); ++other) {
    if (digests[other] == digests.front()) continue;
    throw BadInput(
        "rank {} finds other files in the source than rank 0. Pack from a folder that all hosts "
        "share and nothing is writing to, or on one host",
        other);
  }
}

}  // namespace lockstep::data
