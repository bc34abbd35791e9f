"""`predict` on videos that PyAV writes and reads back, against the same frames as images."""

import json
import os
import re
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import h5py
import numpy as np
import pytest
from PIL import Image
from small_runs import LOCKSTEP, RUNS, small_runs

PAGE = Path(__file__).parents[2] / "docs" / "deploying.md"
BOXES = ["--min-score", "0", "--top", "2", "--set", "nms.min_score=0"]
OPTIONS = {
    "detect": BOXES,
    "classify": [],
    "reid": [],
    "text": ["--min-score", "0", "--set", "output.min_score=0", "--set", "output.threshold=0"],
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return small_runs(tmp_path_factory)


def frames_of(count, height=48, width=64):
    """Four colours that any turn or mirror tells apart, and a square that moves."""
    frames = np.zeros((count, height, width, 3), np.uint8)
    frames[:, : height // 2, : width // 2] = (220, 40, 40)
    frames[:, : height // 2, width // 2 :] = (40, 200, 60)
    frames[:, height // 2 :, : width // 2] = (50, 70, 230)
    for i, frame in enumerate(frames):
        frame[20:28, i % 50 : i % 50 + 8] = 240
    return frames


def write(path, frames, codec="libx264", pixels="yuv420p", times=None, turn=None, **settings):
    """`times` are in milliseconds, and `turn` has the arguments of set_display_rotation."""
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w", options=settings.pop("container", {})) as file:
        stream = file.add_stream(codec, rate=25, options=settings.pop("options", {}))
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt = pixels
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        if turn:
            stream.set_display_rotation(*turn)
        for i, array in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(array, format="rgb24")
            if settings:
                frame = frame.reformat(
                    format=pixels,
                    dst_colorspace=settings["colorspace"],
                    dst_color_range=settings["color_range"],
                )
            frame.pts = times[i] if times else i
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def read(path):
    with av.open(path) as file:
        return [(f.time, f.to_ndarray(format="rgb24")) for f in file.decode(video=0)]


def run(runs, task, out, *arguments, ranks=0, code=0):
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", str(ranks)]
    command = [LOCKSTEP, "predict", runs / RUNS[task], *arguments, "--out", out, *OPTIONS[task]]
    result = subprocess.run(
        [*(launcher if ranks else []), *command, "--threads", "1" if ranks else "2"],
        capture_output=True,
        text=True,
        check=False,
        cwd=out.parent,
        env=os.environ | {"OMP_WAIT_POLICY": "passive"},
    )
    assert result.returncode == code, result.stdout + result.stderr
    return json.loads((out / "predictions.json").read_text()) if code == 0 else result.stderr


def save_images(folder, frames):
    folder.mkdir()
    for i, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{i:03}.png")
    return folder


@pytest.mark.parametrize("task", OPTIONS)
def test_frames_give_what_the_same_images_give(runs, task, tmp_path):
    frames = frames_of(19, 47, 61)
    video = write(tmp_path / "odd.mov", frames, "png", "rgb24")
    results = run(runs, task, tmp_path / "out", video, video, save_images(tmp_path / "in", frames))
    expected = [image.get("found") for image in results["images"]]
    assert task == "reid" or all(expected)
    for entry in results["videos"]:
        assert (entry["file"], entry["height"], entry["width"]) == (str(video), 47, 61)
        assert [frame.get("found") for frame in entry["frames"]] == expected
        assert [(f["frame"], f["time"]) for f in entry["frames"]] == [
            (i, i / 25) for i in range(19)
        ]
        assert task == "reid" or len(read(tmp_path / "out" / entry["picture"])) == 19

    with h5py.File(tmp_path / "out/predictions.h5") as file:
        assert list(file["videos/offsets"]) == [0, 19, 38]
        assert list(file["frames/time"][19:]) == [i / 25 for i in range(19)]
        for name in set(file["frames"]) - {"time", "found"}:
            assert np.array_equal(file["frames"][name][19:], file["images"][name])
        for name in file.get("found", []):
            assert np.array_equal(
                file["frames/found"][name][: len(file["found"][name])], file["found"][name]
            )
        documented = set(re.findall(r"`/videos/(\w+)`", PAGE.read_text()))
        assert set(file["videos"]) == documented


def test_any_ranks_write_the_same_bytes(runs, tmp_path):
    video = write(tmp_path / "clip.mp4", frames_of(70, 96, 128))
    for ranks in (0, 3):
        run(runs, "detect", tmp_path / str(ranks), video, "--tile", "64", ranks=ranks)
    for name in ("predictions.json", "predictions.h5", "pictures/000000-clip.mp4"):
        assert (tmp_path / "0" / name).read_bytes() == (tmp_path / "3" / name).read_bytes()


def test_a_video_is_turned_as_its_matrix_says(runs, tmp_path):
    frames = frames_of(1)
    turns = [(degrees, mirror) for degrees in (0, 90, 180, 270) for mirror in (False, True)]
    # PyAV turns against the clock, as NumPy does, and then mirrors.
    shown = [np.rot90(frames[0], d // 90)[:, :: -1 if mirror else 1].copy() for d, mirror in turns]
    for i, turn in enumerate(turns):
        write(tmp_path / "videos" / f"{i}.mov", frames, "png", "rgb24", turn=turn)
    results = run(runs, "classify", tmp_path / "out", save_images(tmp_path / "in", shown), "videos")
    for image, video in zip(results["images"], results["videos"], strict=True):
        assert (video["height"], video["width"]) == (image["height"], image["width"])
    with h5py.File(tmp_path / "out/predictions.h5") as file:
        apart = np.abs(file["frames/logits"][:][:, None] - file["images/logits"][:]).max(axis=2)
    # An image's place in its chunk can change the last bit.
    assert np.array_equal(apart < 1e-5, np.eye(len(turns)))


def test_a_varying_rate_keeps_each_frames_time(runs, tmp_path):
    times = [0, 33, 50, 400, 417, 1900, 1933, 1966]
    videos = [
        write(tmp_path / "a.mp4", frames_of(8), times=times),
        write(tmp_path / "b.mkv", frames_of(8), times=[5000 + time for time in times]),
    ]
    for video in run(runs, "detect", tmp_path / "out", *videos)["videos"]:
        assert [frame["time"] for frame in video["frames"]] == [time / 1000 for time in times]
        drawn = read(tmp_path / "out" / video["picture"])
        assert [time for time, _ in drawn] == pytest.approx([time / 1000 for time in times])


def test_usual_kinds_of_video_keep_their_frames_and_colours(runs, tmp_path):
    frames = frames_of(12)
    bt709, bt2020, limited, full = 1, 9, 1, 2
    quiet = {"x265-params": "log-level=none"}
    write(tmp_path / "in/hd.MP4", frames, colorspace=bt709, color_range=limited)
    write(tmp_path / "in/full.mp4", frames, colorspace=bt709, color_range=full)
    write(
        tmp_path / "in/phone.mov",
        frames,
        "libx265",
        "yuv420p10le",
        options=quiet,
        colorspace=bt2020,
        color_range=limited,
    )
    write(tmp_path / "in/web.webm", frames_of(12, 47, 63), "libvpx-vp9")
    write(tmp_path / "in/camera.avi", frames, "mjpeg", "yuvj420p")
    write(tmp_path / "in/broadcast.ts", frames)
    write(tmp_path / "in/raw.h264", frames)
    (tmp_path / "in/source.ts").write_text("Greeting.show();\n" * 40)
    videos = run(runs, "classify", tmp_path / "in/out", tmp_path / "in")["videos"]
    assert len(videos) == 7
    for video in videos:
        drawn = read(tmp_path / "in/out" / video["picture"])
        assert len(video["frames"]) == len(drawn) == 12, video["file"]
        # The picture is four times as large.
        corners = drawn[-1][1][[20, 20, 170], [20, 230, 20]]
        expected = frames[0][[0, 0, -1], [0, -1, 0]]
        np.testing.assert_allclose(corners.astype(int), expected, atol=7, err_msg=video["file"])

    # Its own videos are no input, and are replaced.
    assert run(runs, "classify", tmp_path / "in/out", tmp_path / "in")["videos"] == videos
    assert not (tmp_path / "in/out/earlier-1").exists()


def test_a_box_is_drawn_on_its_own_frame(runs, tmp_path):
    frames = np.full((20, 48, 64, 3), 40, np.uint8)
    for i, frame in enumerate(frames):
        frame[14:30, 2 * i : 2 * i + 20] = 220
    video = run(runs, "detect", tmp_path / "out", write(tmp_path / "grey.mp4", frames))["videos"][0]
    drawn = read(tmp_path / "out" / video["picture"])
    assert len({tuple(frame["found"][0]["box"]) for frame in video["frames"]}) > 10
    for i, (frame, (_, picture)) in enumerate(zip(video["frames"], drawn, strict=True)):
        is_coloured = np.ptp(picture, axis=2) > 50
        boxes = np.array([item["box"] for item in frame["found"]]) * 8
        assert np.nonzero(is_coloured)[0].max() == pytest.approx(boxes[:, 3].max(), abs=4)
        assert np.nonzero(picture[176].min(axis=1) > 200)[0].min() == pytest.approx(16 * i, abs=12)


def test_damage_is_refused_or_skipped(runs, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (100, 48, 64, 3), np.uint8)
    whole = {
        name: write(tmp_path / name, noise, options={"g": "10"}, container=options).read_bytes()
        for name, options in [("a.mp4", {"movflags": "faststart"}), ("b.mkv", {}), ("c.mp4", {})]
    }
    for name, data in whole.items():
        (tmp_path / name).write_bytes(data[: len(data) // 2])
    message = run(runs, "detect", tmp_path / "out", *whole, code=2)
    assert "a.mp4: the video is truncated" in message
    assert "b.mkv: the video is truncated" in message
    assert "c.mp4: the video has no index" in message
    assert not (tmp_path / "out").exists()

    data = whole["c.mp4"]
    middle = len(data) // 2
    (tmp_path / "d.mp4").write_bytes(data[:middle] + bytes(4000) + data[middle + 4000 :])
    assert "d.mp4: the video is damaged" in run(runs, "detect", tmp_path / "out", "d.mp4", code=2)

    results = run(runs, "detect", tmp_path / "out", *whole, "d.mp4", "--skip-bad", ranks=2)
    assert sorted(fault.split(":")[0] for fault in results["skipped"]) == [*whole, "d.mp4"]
    cut, _, holed = (video["frames"] for video in results["videos"])
    assert 35 < len(cut) < 55
    assert 85 < len(holed) < 100
    assert holed[-1]["time"] == 99 / 25


def test_only_the_named_file_is_read(runs, tmp_path):
    write(tmp_path / "real.ts", frames_of(3))
    lists = {
        "concat.mp4": "ffconcat version 1.0\nfile real.ts\n",
        "hls.mp4": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.ts\n#EXT-X-ENDLIST\n",
    }
    for name, text in lists.items():
        (tmp_path / name).write_text(text)
    with av.open(tmp_path / "sound.mp4", "w") as file:
        stream = file.add_stream("aac", rate=8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 1024), np.float32), "fltp", "mono")
        silence.rate = 8000
        file.mux([*stream.encode(silence), *stream.encode()])
    message = run(runs, "detect", tmp_path / "out", *lists, "sound.mp4", code=2)
    assert all(f"{name}: not a video file" in message for name in lists)
    assert "sound.mp4: the file has no frames" in message

    # FFmpeg would take this name for a protocol, and read real.ts.
    write(tmp_path / "own.ts", frames_of(5)).rename(tmp_path / "concat:real.ts")
    assert len(run(runs, "detect", tmp_path / "out", "concat:real.ts")["videos"][0]["frames"]) == 5


def test_the_program_starts_without_ffmpeg():
    libraries = subprocess.run(["ldd", LOCKSTEP], capture_output=True, text=True, check=True).stdout
    assert "libjpeg" in libraries
    assert not re.search("libav(format|codec|util)|libswscale", libraries)
