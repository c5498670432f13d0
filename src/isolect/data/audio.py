"""Recordings as square log-mel spectrograms, which agents treat as grey images."""

import io
from functools import cache

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from isolect.errors import IsolectError

SUFFIXES = (".wav", ".wave", ".flac", ".aif", ".aiff", ".ogg", ".opus", ".mp3")
SIDE = 32
LONGEST_SECONDS = 60
WINDOW_SECONDS = 0.032
# Fixed, so that no recording affects another's pixels. A full-scale sine is at about 0 dB.
FLOOR_DB = -80.0
_STREAMED = 0x7FFF0000  # writers to a pipe put a size from here up in the header


def read_spectrogram(content: bytes, where: str, rate: int, side: int = SIDE) -> np.ndarray:
    """uint8 (side, side, 1): mel bands up to rate / 2, highest first, by the whole clip."""
    signal = _read_mono(content, where, rate)
    window = np.hanning(round(WINDOW_SECONDS * rate))
    frames = sliding_window_view(np.pad(signal, len(window) // 2), len(window))[:: len(window) // 4]
    points = len(window) * -(-side // SIDE)  # more bands need finer bins
    power = np.abs(np.fft.rfft(frames * window, points) * 2 / window.sum()) ** 2
    bands = Image.fromarray((_mel_filters(side, points, rate) @ power.T).astype(np.float32))
    stretched = np.asarray(bands.resize((side, side), Image.Resampling.BILINEAR), np.float64)
    decibels = 10 * np.log10(np.clip(stretched, 10 ** (FLOOR_DB / 10), 1))
    return np.rint(255 * (1 - decibels / FLOOR_DB)).astype(np.uint8)[::-1, :, None]


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after each read, which fails in a FLAC of unstated length."""
        return False


def _read_mono(content: bytes, where: str, rate: int) -> np.ndarray:
    cut_off = IsolectError(f"{where} is cut off before its end. Replace or remove it.")
    # libsndfile plays what there is of a cut-off WAV without complaint. One pad byte may be absent.
    promised = int.from_bytes(content[4:8], "little")
    if content.startswith(b"RIFF") and len(content) + 1 < promised < _STREAMED:
        raise cut_off
    try:
        with _Stream(io.BytesIO(content)) as file:
            # A header may state no length, so read second by second until the sound ends.
            own_rate, blocks = file.samplerate, []
            while len(block := file.read(own_rate, always_2d=True)):
                blocks.append(block.mean(axis=1))
                if len(blocks) > LONGEST_SECONDS:
                    raise IsolectError(
                        f"{where} lasts longer than the limit of {LONGEST_SECONDS} s. Cut it up."
                    )
            signal = np.concatenate([[], *blocks])
            if file.format == "FLAC" and len(signal) < file.frames < _STREAMED:
                raise cut_off
    except soundfile.LibsndfileError as error:
        raise IsolectError(
            f"{where} is damaged ({error.error_string}). Replace or remove it."
        ) from error
    if not len(signal) or not np.isfinite(signal).all():
        raise IsolectError(f"{where} is empty or holds values that are not numbers. Remove it.")
    if own_rate == rate:
        return signal
    from scipy.signal import resample_poly  # slow to import

    return resample_poly(signal, rate, own_rate, window=("kaiser", 9.0))


@cache
def _mel_filters(bands: int, points: int, rate: int) -> np.ndarray:
    """(bands, bins) triangles of height 1, evenly spaced in mel = 2595 log10(1 + f / 700)."""
    edges = 700 * np.expm1(np.linspace(0, np.log1p(rate / 2 / 700), bands + 2))
    bins = np.fft.rfftfreq(points, 1 / rate)
    return np.array([np.interp(bins, edges[k : k + 3], [0, 1, 0]) for k in range(bands)])
