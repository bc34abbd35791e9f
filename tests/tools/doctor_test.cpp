#include <array>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/temp_dir.hpp"
#include "tools/doctor/recommendations.hpp"
#include "tools/doctor/routes.hpp"
#include "tools/doctor/self_check.hpp"

namespace lockstep::tools {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr double kMegabit = 1e6 / 8;

TEST(Routes, AreTheInterfacesWhoseCountersRose) {
  const testing::TempDir root;
  const auto read_at = [&](int eth0, int eth1, int words) {
    root.write("proc/self/net/dev",
               fmt::format("Inter-|   Receive  |  Transmit\n face |bytes    packets\n"
                           "  eth0:{0} 1 0 0 0 0 0 0 {1} 1 0 0 0 0 0 0\n"
                           "enp1s0f1: 5 1 0 0 0 0 0 0 {0} 1 0 0 0 0 0 0\n",
                           eth1, eth0));
    root.write("sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data",
               std::to_string(words));
    return read_counters(root.path());
  };
  const Counters before = read_at(9000, 9000, 9000);
  const auto route = [&](const Counters& after) {
    return describe_carriers(carriers(before, after, 1000));
  };
  EXPECT_EQ(route(read_at(9010, 10000, 9000)), "TCP on enp1s0f1");
  EXPECT_EQ(route(read_at(9500, 9500, 9000)), "TCP on enp1s0f1, eth0");
  EXPECT_EQ(route(read_at(9010, 9000, 9040)), "RDMA on mlx5_0/1");
  EXPECT_EQ(route(before), "a fabric without byte counters");
}

TEST(Routes, OfNcclAreReadFromItsLog) {
  const std::string devices =
      "a:1:2 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [RO]; OOB eno1:192.0.2.1<0>\n"
      "a:1:2 [0] NCCL INFO NET/Socket : Using [0]eno1:192.0.2.1<0>\n";
  const std::string local = "a:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM\n";
  EXPECT_EQ(nccl_routes(devices + "a:1:2 [0] NCCL INFO Using network IB\n" + local), "P2P/CUMEM");
  EXPECT_EQ(nccl_routes(devices + "a:1:2 [0] NCCL INFO Using network IB\n" + local +
                        "NCCL INFO Channel 00/0 : 0[0] -> 2[0] [send] via NET/IB/0(1)/GDRDMA\n"),
            "NET/IB/GDRDMA, P2P/CUMEM on [0]mlx5_0:1/RoCE [RO]");
  EXPECT_EQ(nccl_routes(devices + "NCCL INFO Using network Socket\n" +
                        "NCCL INFO Channel 01/0 : 2[0] -> 0[0] [receive] via NET/Socket/0\n"),
            "NET/Socket on [0]eno1:192.0.2.1<0>");
  EXPECT_EQ(nccl_routes(""), "");
}

TEST(Ring, ReachesEveryHostInThreeRoundsAtMost) {
  EXPECT_THAT(ring_rounds(1), IsEmpty());
  for (std::size_t hosts = 2; hosts < 40; ++hosts) {
    std::vector<int> links(hosts);
    EXPECT_LE(ring_rounds(hosts).size(), 3);
    for (const auto& round : ring_rounds(hosts)) {
      std::set<std::size_t> busy;
      for (const Link& link : round) {
        for (const std::size_t host : {link.first, link.second}) {
          EXPECT_TRUE(busy.insert(host).second) << host << " of " << hosts;
          ++links[host];
        }
      }
    }
    EXPECT_THAT(links, ::testing::Each(hosts == 2 ? 1 : 2));
  }
}

/// With two ranks each, and a fast link in use.
Diagnosis two_hosts() {
  const auto host = [](const std::string& name, int number, const std::string& stem) {
    return Host{.name = name,
                .ranks = {2 * number, 2 * number + 1},
                .cores = 8,
                .usable_cores = 8,
                .threads = 8,
                .binding = {8, 8},
                .devices = {"CPU"},
                .versions = {"one"},
                .interfaces = {{stem + "0", {fmt::format("192.0.2.{}/24", number + 1)}},
                               {"docker0", {"172.17.0.1/16"}},
                               {"own", {fmt::format("203.0.113.{}/30", 4 * number + 1)}},
                               {stem + "1", {fmt::format("198.51.100.{}/24", number + 1)}}}};
  };
  Diagnosis diagnosis{.hosts = {host("a", 0, "eth"), host("b", 1, "ens")},
                      .links = {.within = {{0, 0, 1e-6, 1e10}},
                                .between = {{0, 1, 20e-6, 9000 * kMegabit}},
                                .collective_latency = 1e-3,
                                .carriers = {{"eth0"}, {"ens0"}}}};
  diagnosis.networks = shared_networks(diagnosis.hosts);
  for (Network& network : diagnosis.networks) network.bandwidth = 9400 * kMegabit;
  return diagnosis;
}

Diagnosis slow_hosts(double other_network) {
  Diagnosis diagnosis = two_hosts();
  diagnosis.links.between[0].bandwidth = diagnosis.networks[0].bandwidth = 94 * kMegabit;
  diagnosis.networks[1].bandwidth = other_network;
  return diagnosis;
}

Prediction prediction_of(const run::StepSplit& step, Index lanes = 8) {
  return {std::vector<run::RankSplit>(4, {"a", 2, {.compute = step.compute}}), step, lanes, "none"};
}

TEST(Networks, AreSharedIfEachHostHasAnAddressOfItsOwn) {
  const std::vector<Network> networks = two_hosts().networks;
  ASSERT_EQ(networks.size(), 2);
  EXPECT_EQ(networks[0].cidr, "192.0.2.0/24");
  EXPECT_EQ(networks[1].interfaces[1].name, "ens1");
}

TEST(Verdict, IsEmptyForSoundHosts) {
  Diagnosis diagnosis = two_hosts();
  EXPECT_THAT(recommend(diagnosis), IsEmpty());
  // The library falls short of plain TCP on both networks alike.
  diagnosis.links.between[0].bandwidth /= 3;
  EXPECT_THAT(recommend(diagnosis), IsEmpty());
}

TEST(Verdict, NamesTheWrongInterfaceAndTheRightNetwork) {
  Diagnosis diagnosis = slow_hosts(9400 * kMegabit);
  EXPECT_THAT(recommend(diagnosis),
              ElementsAre(AllOf(HasSubstr("eth0 on a and ens0 on b at 94.0 Mbit/s"),
                                HasSubstr("--network 198.51.100.0/24")),
                          HasSubstr("between a and b is slow")));
  diagnosis.links.carriers = {{"eth0", "eth1"}, {"ens0", "ens1"}};
  EXPECT_THAT(recommend(diagnosis).at(0), HasSubstr("--network 198.51.100.0/24"));
}

TEST(Verdict, JudgesASlowLinkByWhatItCostsTheRecipe) {
  Diagnosis diagnosis = slow_hosts(0);
  diagnosis.prediction = prediction_of({.compute = 1, .gradients = {3}});
  EXPECT_THAT(recommend(diagnosis),
              ElementsAre(AllOf(HasSubstr("75%"), HasSubstr("gradients.compression=powersgd"))));
  diagnosis.prediction = prediction_of({.compute = 1, .statistics = {3}});
  EXPECT_THAT(recommend(diagnosis), ElementsAre(HasSubstr("fewer hosts")));
  diagnosis.prediction = prediction_of({.compute = 100, .gradients = {3}});
  EXPECT_THAT(recommend(diagnosis), IsEmpty());
}

TEST(Verdict, NamesTheSettingForEachFaultOfAHost) {
  const auto after = [](const std::function<void(Host&)>& change) {
    Diagnosis diagnosis = two_hosts();
    change(diagnosis.hosts[1]);
    return recommend(diagnosis);
  };
  EXPECT_THAT(after([](Host& b) { b.binding.own = 1; }), ElementsAre(HasSubstr("--bind-to none")));
  EXPECT_THAT(after([](Host& b) { b.threads = 16; }), ElementsAre(HasSubstr("--threads 4")));
  EXPECT_THAT(after([](Host& b) { b.gpus = {"x"}; }), ElementsAre(HasSubstr("ppr:1:node")));
  EXPECT_THAT(after([](Host& b) { b.versions = {"two"}; }), ElementsAre(HasSubstr("rank on b")));
}

TEST(Verdict, NamesARankCountThatDividesTheLanes) {
  Diagnosis diagnosis = two_hosts();
  diagnosis.prediction = prediction_of({.compute = 1}, 6);
  EXPECT_THAT(recommend(diagnosis), ElementsAre(HasSubstr("-np 3")));
}

TEST(Prediction, ChargesALatencyAndTheTrafficOfTheWholeHost) {
  Diagnosis diagnosis = two_hosts();
  diagnosis.links.between[0].bandwidth = 100;
  const auto device = device::open_cpu({});
  std::array<char, 4> parts{'?', 'b', '?', '?'};
  Recorder recorder(diagnosis.hosts, 1, false);
  recorder.all_gather(device->queue(), comm::Channel::statistics, &parts[1], parts.data(), 1);
  EXPECT_THAT(parts, ElementsAre(0, 'b', 0, 0));
  recorder.exchange(device->queue(), comm::Channel::gradients,
                    std::array<comm::Send, 2>{{{0, nullptr, 500}, {3, nullptr, 100}}}, {});
  const std::vector<Collective> collectives = recorder.take();

  const run::StepSplit alone{.data = 5, .compute = 1.5};
  const run::StepSplit step = with_exchange(alone, collectives, diagnosis.links, false);
  EXPECT_DOUBLE_EQ(step.statistics.seconds, 0.001 + 2 * 2 / 100.0);
  EXPECT_DOUBLE_EQ(step.gradients.seconds, 0.001 + 2 * 100 / 100.0);
  EXPECT_EQ(step.gradients.bytes, 600);
  EXPECT_DOUBLE_EQ(step.total(), alone.total());  // The loader is still the limit.
  EXPECT_DOUBLE_EQ(with_exchange(alone, collectives, diagnosis.links, true).gradients.seconds,
                   1.001);
}

/// The CPU, but one pass forgets the second lane.
class Forgetful final : public device::Device {
 public:
  explicit Forgetful(device::ConvPass pass) : pass_(pass) {}

  std::shared_ptr<const device::ConvKernel> convolution(const device::ConvProblem& asked) override {
    return cpu_->convolution(
        {asked.pass, asked.shape, asked.dtype, asked.pass == pass_ ? 1 : asked.lanes});
  }
  const device::DeviceInfo& info() const override { return cpu_->info(); }
  std::size_t free_bytes(int ranks) override { return cpu_->free_bytes(ranks); }
  device::Memory allocate(std::size_t bytes) override { return cpu_->allocate(bytes); }
  void upload(void* to, std::span<const std::byte> from) override { cpu_->upload(to, from); }
  void download(std::span<std::byte> to, const void* from) override { cpu_->download(to, from); }
  void synchronize() override {}
  void while_waiting(std::function<void()>) override {}
  device::Queue queue() override { return cpu_->queue(); }
  std::unique_ptr<device::Program> compile(std::vector<device::Launch>) override { return {}; }

 private:
  device::ConvPass pass_;
  std::unique_ptr<device::Device> cpu_ = device::open_cpu({});
};

TEST(SelfCheck, PassesSoundDevicesAndNamesABrokenPass) {
  EXPECT_EQ(self_check(*device::open_cpu({})), "");
  using enum device::ConvPass;
  for (const auto& [pass, word] : {std::pair{forward, "result"}, std::pair{data_gradient, "data"},
                                   std::pair{weight_gradient, "weight"}}) {
    Forgetful device(pass);
    EXPECT_THAT(self_check(device), HasSubstr(word));
  }
}

}  // namespace
}  // namespace lockstep::tools
