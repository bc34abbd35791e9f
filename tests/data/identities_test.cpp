#include "lockstep/data/layouts/reid/identities.hpp"

#include <set>

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/pack.hpp"

#include "support/datasets.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::throws_with;

constexpr testing::DatasetShape kFewPeople{.classes = 2, .images = 2, .test_images = 1};

class Identities : public ::testing::Test {
 public:
  Dataset packed(const DatasetChoice& choice = {}, const fs::path& below = {}) const {
    return Dataset(
        find_or_pack(below.empty() ? root : root / below, folder / "cache", {.datasets = choice}));
  }
  auto packing(const DatasetChoice& choice = {}) const {
    return [this, choice] { packed(choice); };
  }

  void add_images(const std::vector<std::string>& names) {
    for (const std::string& name : names)
      testing::write_image(root / name, kFewPeople, 0, images++);
  }
  void write(const fs::path& name, const std::string& text) const {
    testing::write_bytes(root / name, text);
  }

  void write_msmt(const std::string& name, const std::string& train, const std::string& test) {
    images = 0;
    add_images({fmt::format("{}/{}/0000/0000_000_01_0303morning_0015_0.jpg", name, train),
                fmt::format("{}/{}/0000/0000_001_12_0303noon_0015_0_ex.jpg", name, train),
                fmt::format("{}/{}/0001/0001_000_03_0303noon_0015_0.jpg", name, train),
                fmt::format("{}/{}/0000/0000_000_14_0303noon_0015_0.jpg", name, test),
                fmt::format("{}/{}/0000/0000_001_15_0303noon_0015_0.jpg", name, test)});
    write(name + "/list_train.txt",
          "0000/0000_000_01_0303morning_0015_0.jpg 0\r\n\r\n"
          "0001\\0001_000_03_0303noon_0015_0.jpg \t1 ");
    write(name + "/list_val.txt", "0000/0000_001_12_0303noon_0015_0_ex.jpg 0\n");
    write(name + "/list_query.txt", "0000/0000_000_14_0303noon_0015_0.jpg 0\n");
    write(name + "/list_gallery.txt", "0000/0000_001_15_0303noon_0015_0.jpg 0\n");
  }

  testing::TempDir folder;
  fs::path root = folder / "datasets";
  int images = 0;
};

std::vector<int> column(const Dataset& dataset, const char* split, const char* name = "label") {
  const auto values = dataset.split(split).column(name);
  return {values.begin(), values.end()};
}

TEST_F(Identities, VeriHasOtherFoldersThanMarket) {
  add_images({"image_train/0002_c002_00030600_0.jpg", "image_train/0010_c020_00030600_0.jpg",
              "image_query/0005_c003_00077670_0.jpg", "image_test/0005_c004_00077670_1.jpg"});
  const Dataset dataset = packed();
  EXPECT_THAT(dataset.class_names(), ElementsAre("10", "2"));
  EXPECT_THAT(column(dataset, "train", "camera"), ElementsAre(2, 20));
  EXPECT_THAT(column(dataset, "gallery", "camera"), ElementsAre(4));
}

TEST_F(Identities, BothVersionsOfMsmtAreReadFromTheirLists) {
  write_msmt("MSMT17_V1", "train", "test");
  write_msmt("MSMT17_V2", "mask_train_v2", "mask_test_v2");
  const Dataset dataset = packed({}, "MSMT17_V2");
  EXPECT_EQ(packed({{"MSMT17"}}).hash(), dataset.hash());
  EXPECT_THAT(column(dataset, "train", "camera"), ElementsAre(1, 3));
  EXPECT_THAT(column(dataset, "query", "camera"), ElementsAre(14));

  const Dataset all = packed({.combine_all = true}, "MSMT17_V2");
  EXPECT_THAT(all.class_names(), ElementsAre("0", "1", "test_2"));
  EXPECT_THAT(column(all, "train"), ElementsAre(0, 1, 0, 2, 2));

  write("MSMT17_V1/list_query.txt", "\nholiday.jpg 3\n");
  EXPECT_THAT(packing({{"MSMT17"}}), throws_with<BadInput>("list_query.txt:2", "holiday.jpg"));
}

TEST_F(Identities, VehicleIdHasOneGalleryImageOfEachVehicle) {
  for (int i = 1; i <= 9; ++i) add_images({fmt::format("VehicleID_V1.0/image/000000{}.jpg", i)});
  const std::string lists = "VehicleID_V1.0/train_test_split/";
  write(lists + "train_list.txt", "0000001 2\r\n\r\n0000002.jpg\t10");
  write(lists + "test_list_800.txt", "0000003 7\n0000004 7\n0000005 7\n");
  write(lists + "test_list_13164.txt", "0000006 8\n0000007 8\n0000008 9\n0000009 9\n");
  const DatasetChoice small{{"VehicleID"}, {"SmallVehicleID"}};
  const Dataset dataset = packed(small);
  EXPECT_THAT(dataset.class_names(), ElementsAre("10", "2"));
  EXPECT_THAT(column(dataset, "query"), ElementsAre(0, 0));
  ASSERT_THAT(column(dataset, "gallery"), ElementsAre(0));
  EXPECT_THAT(column(dataset, "query", "camera"),
              ::testing::Not(Contains(column(dataset, "gallery", "camera")[0])));
  EXPECT_THAT(column(packed({{"VehicleID"}}), "gallery"), ElementsAre(0, 1));
  EXPECT_THAT(packed({small.train, small.test, true}).class_names(),
              ElementsAre("10", "2", "test_8", "test_9"));

  // The dataset's own folder serves too, under any name.
  fs::copy(root / "VehicleID_V1.0", root / "cars", fs::copy_options::recursive);
  EXPECT_THAT(unused_names(root / "cars", small), ElementsAre());
  EXPECT_EQ(packed(small, "cars").hash(), dataset.hash());

  EXPECT_THAT(packing({{"LargeVehicleID"}}),
              throws_with<BadInput>("test_list_2400.txt is missing"));
  write(lists + "train_list.txt", "0000001 2\n0000002\n");
  EXPECT_THAT(packing(small), throws_with<BadInput>("train_list.txt:2", "an identity"));
}

TEST_F(Identities, VeriWildHasItsCamerasInATableOfItsOwn) {
  std::string info = "id/image;Camera ID;Time;Model;Type;Color\n";
  for (int i = 1; i <= 6; ++i) {
    const std::string image = fmt::format("0000{}/00000{}", (i + 1) / 2, i);
    add_images({fmt::format("VERI-Wild/images/{}.jpg", image)});
    info += fmt::format("{};{};2018-03-01 07:00:00;Audi;sedan;black\n", image, 10 * i);
  }
  const std::string lists = "VERI-Wild/train_test_split/";
  write(lists + "vehicle_info.txt", info);
  write(lists + "train_list.txt", "00001/000001\n00001/000002.jpg 0 19\n");
  write(lists + "test_3000_query.txt", "00002/000003\n");
  write(lists + "test_3000.txt", "00002\\000004\n");
  write(lists + "test_10000_query.txt", "00003/000005\n");
  write(lists + "test_10000.txt", "00002/000004\n00003/000006\n");
  const Dataset small = packed({{"VeRiWild"}, {"SmallVeRiWild"}});
  EXPECT_THAT(small.class_names(), ElementsAre("1"));
  EXPECT_THAT(column(small, "train", "camera"), ElementsAre(10, 20));
  EXPECT_THAT(column(small, "gallery", "camera"), ElementsAre(40));
  const Dataset large = packed({{"VeRiWild"}, {"LargeVeRiWild"}});
  EXPECT_THAT(column(large, "query"), ElementsAre(1));
  EXPECT_EQ(packed({}, "VERI-Wild").hash(), large.hash());

  write(lists + "train_list.txt", "00001/000009\n");
  EXPECT_THAT(packing({{"VeRiWild"}}), throws_with<BadInput>("train_list.txt:1", "vehicle_info"));
}

TEST_F(Identities, NamesChooseAndCombineTheDatasetsOfAFolder) {
  testing::write_market(root / "Market-1501-v15.09.15", kFewPeople);
  testing::write_market(root / "DukeMTMC-reID/DukeMTMC-reID", {.classes = 1, .images = 3});
  write_msmt("MSMT17_V2", "mask_train_v2", "mask_test_v2");

  const Dataset both = packed({{"Market1501", "DukeMTMC"}});
  EXPECT_THAT(both.class_names(), ElementsAre("dukemtmc_1", "market1501_1", "market1501_2"));
  EXPECT_THAT(column(both, "train"), ElementsAre(1, 1, 2, 2, 0, 0, 0));
  EXPECT_EQ(both.split("query").size(), 2);
  // The same files in another order are another dataset.
  EXPECT_EQ(packed({{"DukeMTMC", "Market1501"}}).split("query").size(), 1);

  const Dataset across = packed({{"Market1501"}, {"MSMT17", "DukeMTMC"}});
  EXPECT_THAT(across.class_names(), ElementsAre("1", "2"));
  EXPECT_THAT(column(across, "gallery", "camera"), ElementsAre(15));

  EXPECT_THAT(packing({{"VeRi"}}), throws_with<BadInput>("'VeRi'", "MSMT17_V2", "data.train"));
  EXPECT_THAT(packing({{"MSMT17", "msmt17_v2"}}), throws_with<BadInput>("MSMT17_V2 twice"));
}

TEST_F(Identities, NamesDoNoHarmToOneDatasetOrToShards) {
  testing::write_market(root / "Market-1501-v15.09.15", kFewPeople);
  const fs::path shards = packed().path();
  EXPECT_EQ(packed({{"Market1501"}, {"Market1501"}}).path(), shards);
  EXPECT_EQ(packed({{"DukeMTMC", "VeRi"}}, "Market-1501-v15.09.15").path(), shards);
  EXPECT_EQ(packed({{"DukeMTMC"}}, shards).path(), shards);
}

TEST_F(Identities, CombiningAllLeavesOutTheDistractors) {
  testing::write_market(root, kFewPeople);
  add_images({"bounding_box_test/0000_c1s1_0.jpg"});
  EXPECT_EQ(packed().split("train").size(), 4);
  const Dataset all = packed({.combine_all = true});
  EXPECT_THAT(all.class_names(), ElementsAre("1", "2", "test_3", "test_4"));
  EXPECT_THAT(column(all, "train"), ElementsAre(0, 0, 1, 1, 2, 3, 2, 3));
  EXPECT_EQ(all.split("gallery").size(), 3);
}

TEST_F(Identities, AnUntidyTableEqualsACleanOne) {
  add_images({"a/1.png", "a/2, é.png", "b/\"3\".png", "b/4.png", "b/5.png"});
  write("people.csv",
        "path,identity,camera,split\na/1.png,7,door,train\n\"a/2, é.png\",Ann,yard,train\n"
        "\"b/\"\"3\"\".png\",9,yard,query\nb/4.png,9,door,gallery\n");
  const Dataset clean = packed();
  EXPECT_THAT(clean.class_names(), ElementsAre("7", "Ann"));
  EXPECT_THAT(column(clean, "train", "camera"), ElementsAre(1, 2));

  write(
      "people.csv",
      "\xEF\xBB\xBFsep=;\r\nOur people;;\r\n\r\nID;Split;Cam ID;Person_ID;File name;Note\r\n"
      "1;Gallery;door;9;./b/4.png;\"two\r\nlines\"\r\n;;;;;\r\n# by hand\r\n"
      "2;train; yard ;Ann;a\\2, é.png\r\n3;TRAIN;door;007;a/1.png;;\r\n4;train;door;7.0;a/1.png\r\n"
      "5;gallery;door;-1;b/5.png\r\n6;probe;yard;9;b/\"3\".png");
  EXPECT_EQ(packed().hash(), clean.hash());

  write("copy.csv", "path,identity,camera\n");
  EXPECT_THAT(packing(), throws_with<BadInput>("several tables", "copy.csv, people.csv"));
  EXPECT_EQ(packed({}, "people.csv").hash(), clean.hash());
}

TEST_F(Identities, TablesMayBeNamedAfterTheirSplits) {
  add_images({"1.png", "2.png", "3.png"});
  write("train.csv", "file,pid,cam\n1.png,1,3\n");
  write("query.csv", "file,pid,cam\n2.png,2,5\n");
  write("test.tsv", "file\tpid\tcam\n3.png\t2\t8\n");
  const Dataset dataset = packed();
  EXPECT_THAT(column(dataset, "query", "camera"), ElementsAre(5));
  EXPECT_THAT(column(dataset, "gallery", "camera"), ElementsAre(8));
}

TEST_F(Identities, ATableWithoutSplitsHoldsOutIdentitiesWhoseQueriesAllMatch) {
  std::string table = "path,identity,camera\n";
  // Identities from 30 on have one camera. The others have two, with one or two images in each.
  for (int identity = 0; identity < 35; ++identity) {
    for (int image = 0; image < 2 + identity % 3; ++image) {
      add_images({fmt::format("{}-{}.png", identity, image)});
      table += fmt::format("{0}-{1}.png,{0},{2}\n", identity, image, identity < 30 ? image % 2 : 0);
    }
  }
  write("all.csv", table);
  EXPECT_THAT(pack(root, folder / "shards").notes, Contains(HasSubstr("1 in 5")));
  const Dataset dataset(folder / "shards");
  EXPECT_EQ(dataset.class_names().size(), 28);
  EXPECT_THAT(dataset.class_names(), ::testing::IsSupersetOf({"30", "31", "32", "33", "34"}));
  const auto uses = [&](const char* split) {
    std::set<std::pair<int, int>> seen;
    for (Index i = 0; i < dataset.split(split).size(); ++i) {
      seen.emplace(column(dataset, split)[i], column(dataset, split, "camera")[i]);
    }
    return seen;
  };
  std::set<int> queried;
  for (const auto& [identity, camera] : uses("query")) {
    EXPECT_THAT(uses("gallery"), Contains(std::pair(identity, 1 - camera)));
    queried.insert(identity);
  }
  EXPECT_EQ(queried.size(), 7);
  EXPECT_EQ(dataset.split("train").size() + dataset.split("query").size() +
                dataset.split("gallery").size(),
            images);
}

TEST_F(Identities, ATableHoldsOutTheSameIdentitiesWhenAnotherSetIsTested) {
  std::string table = "path,identity,camera\n";
  for (int image = 0; image < 40; ++image) {
    add_images({fmt::format("own/{}.png", image)});
    table += fmt::format("{}.png,{},{}\n", image, image / 2, image % 2);
  }
  write("own/all.csv", table);
  testing::write_market(root / "market1501", kFewPeople);
  const std::vector<std::string> trained = packed({{"own"}}).class_names();
  EXPECT_LT(trained.size(), 20);
  EXPECT_EQ(packed({{"own"}, {"Market1501"}}).class_names(), trained);
  EXPECT_EQ(packed({{"own"}, {"Market1501"}, true}).class_names().size(), 20);
}

TEST_F(Identities, NamesThatLookAlikeAreRefusedByTheirPlaces) {
  add_images({"a.png", "b.png"});
  write("t.csv", "path,identity,camera,split\na.png,Erika,1,train\nb.png,erika.,1,query\n");
  EXPECT_THAT(packing(), throws_with<BadInput>("t.csv:2 and ", "t.csv:3: these identities differ"));
  EXPECT_THAT(packing(), ::testing::ThrowsMessage<BadInput>(Not(HasSubstr("rika"))));
  write("t.csv", "path,identity,camera\na.png,Jose\u0301,1\nb.png,Jos\u00E9,2\n");
  EXPECT_THAT(packing(), throws_with<BadInput>("t.csv:3: these identities differ", "an accent"));
  write("t.csv", "path,identity,camera\na.png,1,P0\nb.png,2,p0\n");
  EXPECT_THAT(packing(), throws_with<BadInput>("t.csv:3: these cameras differ"));
  write("t.csv", "path,identity,camera\na.png,1,door\nb.png,2,3\n");
  EXPECT_THAT(packed().notes(),
              Contains(HasSubstr("Some cameras are numbers, but 'door' is none")));

  testing::write_market(root, kFewPeople);
  add_images({"bounding_box_train/Bo_c1.jpg", "bounding_box_train/bo_c2.jpg"});
  EXPECT_THAT(packing(), throws_with<BadInput>("bo_c2.jpg: these identities differ"));
}

TEST_F(Identities, ATableMayNotTrainOnTheIdentitiesThatItTests) {
  add_images({"own/a.png", "own/b.png", "own/c.png", "own/d.png", "own/junk.png"});
  const auto write_table = [&](const char* trained, const char* split) {
    write("own/t.csv", fmt::format("path,identity,camera,split\na.png,{},1,train\nb.png,0,1,{}\n"
                                   "c.png,0,2,gallery\njunk.png,-1,1,train\njunk.png,-1,1,gallery\n"
                                   "d.png,other,1,train\n",
                                   trained, split));
  };
  for (const char* split : {"test", "query"}) {
    write_table("00", split);
    EXPECT_THAT(packing(),
                throws_with<BadInput>("t.csv:4: ", "trained on too", "t.csv:2", "train_"));
  }
  testing::write_market(root / "market1501", kFewPeople);
  EXPECT_EQ(packed({{"Market1501"}, {"own"}}).split("query").size(), 1);
  write_table("train_0", "query");
  EXPECT_THAT(packed({{"own"}}).class_names(), ElementsAre("other", "train_0"));
}

TEST_F(Identities, NorMayMarketsFolders) {
  testing::write_market(root, kFewPeople);
  add_images({"bounding_box_train/0000_c1.jpg", "bounding_box_test/0000_c2.jpg",
              "bounding_box_train/-1_c1.jpg", "bounding_box_test/-1_c2.jpg"});
  EXPECT_THAT(packed().class_names(), ElementsAre("0", "1", "2"));
  const fs::path train = root / "bounding_box_train";
  add_images({"bounding_box_train/3_c2.jpg"});
  EXPECT_THAT(packing(), throws_with<BadInput>("query/0003_", "trained on too", "3_c2", "train_"));
  fs::rename(train / "3_c2.jpg", train / "train_3_c2.jpg");
  EXPECT_THAT(packed().class_names(), Contains("train_3"));
}

TEST_F(Identities, AFaultyTableIsRefusedWithItsLine) {
  add_images({"a.png"});
  const std::string start = "path,identity,camera,split\na.png,1,1,train\n";
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"path,camera\na.png,1\n", "t.csv:1: there is no column identity"},
           {"path,identity,camera,Camera\n", "t.csv:1: two columns are called camera"},
           {"path,identity,camera\n", "t.csv lists no image"},
           {start + "a.png,,1,train\n", "t.csv:3: nothing is under identity"},
           {start + "a.png,#N/A,1,train\n", "t.csv:3: '#N/A' stands for a missing value"},
           {start + "a.png,1.2E+11,1,train\n", "t.csv:3: '1.2E+11' may have been rounded"},
           {start + "a.png,2,1,train\n", "t.csv:3: a.png has another identity"},
           {start + "a.png,1,1,trian\n", "t.csv:3: the split 'trian'"},
           {start + "a,b.png,1,1,train\n", "t.csv:3: 5 cells under 4 headings"},
           {start + "\"a.png,1,1,train\n", "t.csv:3: a quote opens"},
           {start + "b.png,1,1,train\n", "t.csv:3: there is no file"},
           {start + "caf\xE9.png,1,1,train\n", "UTF-8"}}) {
    write("t.csv", text);
    EXPECT_THAT(packing(), throws_with<BadInput>(message));
  }
}

}  // namespace
}  // namespace lockstep::data
