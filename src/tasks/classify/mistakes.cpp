#include "tasks/classify/mistakes.hpp"

#include <algorithm>
#include <functional>

#include "lockstep/tasks/examples.hpp"

#include "tasks/analysis/ledger.hpp"
#include "tasks/analysis/thresholds.hpp"

namespace lockstep::tasks::classify {
namespace {

using enum analysis::Verdict;
constexpr std::int32_t kNoClass = ErrorAnalysis::kNone;

void keep_images(std::span<const double> badness, Details& details,
                 const std::function<std::vector<PredictedItem>(Index image)>& items_of) {
  details.errors.worst = analysis::worst_of(badness);
  for (const Index image : analysis::drawn_of(details.errors.worst)) {
    details.worst[image] = items_of(image);
  }
  for (Index image = 0; image < std::ssize(badness); ++image) {
    if (is_example(image, std::ssize(badness))) details.examples[image] = items_of(image);
  }
}

}  // namespace

Answer answer_of(std::span<const float> logits, std::int32_t truth) {
  const auto top = top_classes({logits.begin(), logits.end()}, Answer::kKept);
  Answer answer{.shortfall = logits[top[0].label] - logits[truth]};
  std::ranges::transform(top, answer.labels.begin(), &PredictedItem::label);
  std::ranges::transform(top, answer.scores.begin(), &PredictedItem::score);
  return answer;
}

void analyse_classes(std::span<const Answer> answers, std::span<const std::int32_t> truths,
                     Index classes, Details& details) {
  analysis::Claims claims{.truths = std::ssize(truths)};
  analysis::Ledger ledger(classes, {right, wrong_class});
  std::vector<double> badness;
  for (std::size_t image = 0; image < truths.size(); ++image) {
    const Answer& answer = answers[image];
    const std::int32_t label = answer.labels[0];
    const bool hit = label == truths[image];
    claims.all.push_back({answer.scores[0], hit});
    ledger.add(hit ? right : wrong_class, truths[image], label < classes ? label : kNoClass);
    // A class that loses a tie has no shortfall.
    badness.push_back(hit ? 0 : 1.0 + answer.shortfall);
  }
  analysis::Sweep(std::move(claims)).trace(details.errors);
  ledger.write(details.errors);
  keep_images(badness, details, [&](Index image) {
    std::vector<PredictedItem> items;
    for (Index i = 0; i < Answer::kKept && answers[image].labels.at(i) >= 0; ++i) {
      items.push_back({answers[image].labels.at(i), answers[image].scores.at(i)});
    }
    return items;
  });
}

void analyse_tags(Evaluator& evaluator, const data::Dataset& dataset, std::span<const float> logits,
                  const std::vector<ClassSet>& truths) {
  const Index images = std::ssize(truths);
  const Index classes = std::ssize(logits) / images;
  const std::vector<float> scores = probabilities({logits.begin(), logits.end()}, OutputKind::tags);
  const auto has = [&](Index image, Index label) {
    return std::ranges::binary_search(truths[image], label);
  };
  analysis::Claims claims;
  for (Index i = 0; i < std::ssize(scores); ++i) {
    claims.all.push_back({scores[i], has(i / classes, i % classes)});
  }
  claims.truths = std::ranges::count(claims.all, true, &analysis::Claim::right);
  const float threshold = settle_threshold(evaluator, dataset, std::move(claims), kLeastTagScore);

  analysis::Ledger ledger(classes, {right, missed, false_alarm});
  std::vector<double> badness(images);
  for (Index i = 0; i < std::ssize(scores); ++i) {
    const auto label = static_cast<std::int32_t>(i % classes);
    const bool present = has(i / classes, label);
    const bool claimed = scores[i] >= threshold;
    if (present && claimed) ledger.add(right, label, label);
    if (present && !claimed) ledger.add(missed, label, kNoClass);
    if (!present && claimed) ledger.add(false_alarm, kNoClass, label);
    // Of images with equally many mistakes, the surer ones are worse.
    if (present != claimed) {
      badness[i / classes] += static_cast<double>(classes) + std::abs(scores[i] - threshold);
    }
  }
  ledger.write(evaluator.details().errors);
  keep_images(badness, evaluator.details(), [&](Index image) {
    const auto row = logits.subspan(image * classes, classes);
    std::vector<PredictedItem> items =
        top_classes({row.begin(), row.end()}, classes, OutputKind::tags);
    const auto is_idle = [&](const PredictedItem& item) {
      return item.score < threshold && !has(image, item.label);
    };
    items.erase(
        std::remove_if(items.begin() + std::min(classes, Answer::kKept), items.end(), is_idle),
        items.end());
    return items;
  });
}

}  // namespace lockstep::tasks::classify
