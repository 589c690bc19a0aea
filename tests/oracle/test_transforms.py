"""The tables of transforms against the libraries. Set DLLINT_TEST_PIPELINES for a longer random series."""

import inspect
import os
import random
import re

import pytest
from images import PIL, SOURCES, Trial, write_files

from dllint.analysis.knowledge import knowledge_for
from dllint.config import Settings
from dllint.domains.data.datasets import Transforming
from dllint.domains.images.pipelines import Step
from dllint.libraries.vision.by_hand import OPERATIONS

COUNT = int(os.environ.get("DLLINT_TEST_PIPELINES", 60))
ENTRIES = knowledge_for(Settings()).callables


def rows(text):
    """`~` marks what changes colours, and `?` what is random though dllint does not say so."""
    return [row.strip() for row in re.split(r"[;\n]", text) if row.strip()]


# `X` is the version's module.
TORCHVISION = rows("""
Compose([X.Resize(8), X.CenterCrop(4)]); RandomApply([X.CenterCrop(8)]); RandomApply([X.RandomCrop(8)], 0)
RandomApply([X.CenterCrop(8)], p=1); RandomChoice([X.CenterCrop(8), X.Resize((8, 8))])
RandomOrder([X.CenterCrop(8)]); Lambda(lambda image: image); ToTensor(); PILToTensor(); ToPILImage()
ConvertImageDtype(torch.float64); Normalize((0.1, 0.2, 0.3), (0.5, 0.6, 0.7)); Grayscale(); Grayscale(3)
Resize(12); Resize(12, max_size=14); Resize((5, 7)); CenterCrop((5, 7)); Pad(2); RandomCrop(8)
RandomResizedCrop(8); RandomResizedCrop(8, (0.3, 0.3)); RandomHorizontalFlip(); RandomVerticalFlip(1)
RandomVerticalFlip(0); ~RandomGrayscale(); RandomGrayscale(1); ~RandomInvert(); RandomInvert(1)
~RandomAutocontrast(); ~RandomEqualize(); ~RandomSolarize(0.5); ~RandomPosterize(2); ~RandomAdjustSharpness(2)
~RandomAdjustSharpness(2, 1.0); RandomRotation(9); RandomRotation((30, 30), expand=True); RandomAffine(0)
RandomAffine(0, (0.2, 0.2)); RandomAffine(0, scale=(1, 2)); RandomPerspective(0.3, 1); ElasticTransform(9.0)
GaussianBlur(3); GaussianBlur(3, 1.0); ~ColorJitter(0.4); ColorJitter(0, 0); ~RandAugment(); ~AutoAugment()
~TrivialAugmentWide(); ~AugMix(); RandomErasing(); RandomErasing(0)
""")
V2 = rows("""
ToImage(); ToDtype(torch.float32); ToDtype(torch.float32, scale=True); ToPureTensor(); Identity(); RGB()
ClampBoundingBoxes(); ~GaussianNoise(); ~JPEG((10, 90)); ~JPEG(50); ~RandomPhotometricDistort()
RandomChannelPermutation(); RandomZoomOut(); ScaleJitter((16, 16)); RandomResize(8, 16)
""")
ALBUMENTATIONS = rows("""
ReplayCompose([A.Resize(8, 8)]); Sequential([A.Resize(8, 8)]); OneOf([A.VerticalFlip(), A.Transpose()], p=1)
SomeOf([A.Resize(8, 8)], 1); Lambda(); NoOp(); Normalize(); Normalize(0.5, 0.5, 1); Normalize(p=0.5)
Normalize(normalization="min_max"); ToFloat(); ToTensorV2(); ToGray(p=1); ToGray(1, p=1); Resize(5, 7)
CenterCrop(5, 7); RandomCrop(5, 7); SmallestMaxSize(8); LongestMaxSize(8)
PadIfNeeded(40, 40); RandomResizedCrop((5, 7)); RandomSizedCrop((8, 16), (5, 7)); RandomScale()
HorizontalFlip(); VerticalFlip(1); Transpose(p=1); RandomRotate90(); D4(); Rotate(); Rotate(0)
Rotate((30, 30), crop_border=True, p=1); ShiftScaleRotate(); Affine(); Affine(rotate=(-9, 9)); Perspective()
~RandomBrightnessContrast(); RandomBrightnessContrast(0, 0); ~ColorJitter(); ColorJitter(0, 0, 0, 0)
~CLAHE(); ChannelShuffle(); ElasticTransform(); GridDistortion(); OpticalDistortion(); Blur(); Blur(3, 1)
GaussianBlur(); MotionBlur(); MedianBlur(); CoarseDropout(); GridDropout(); ~RandomGamma(); ~RGBShift()
~HueSaturationValue(); ~GaussNoise(); ~ISONoise(); ~MultiplicativeNoise(); ~ImageCompression(); ~Sharpen()
~RandomToneCurve(); GaussNoise(p=0)
""")
MONAI = rows("""
ScaleIntensityRange(0, 1, -1, 1); ScaleIntensity(); NormalizeIntensity(); EnsureType(); ToTensor(); Identity()
ScaleIntensityRangePercentiles(5, 95, 0, 1); EnsureChannelFirst(channel_dim=0); Orientation(axcodes="LP")
Spacing(2.0); CropForeground(source_key="image"); SpatialPad(40); DivisiblePad(16); BorderPad(2)
Resize((5, 7)); ResizeWithPadOrCrop((5, 7)); CenterSpatialCrop(8); SpatialCrop((8, 8), (4, 4)); CastToType()
?RandSpatialCrop(8); RandFlip(); RandFlip(1.0); RandAxisFlip(1.0); RandRotate90(); RandZoom(); RandRotate()
RandRotate(0.4); ~RandGaussianNoise(); RandAffine(prob=1); RandAffine(rotate_range=0.4)
Rand2DElastic((8, 8), (1, 2)); ~RandGaussianSmooth(); ~RandScaleIntensity(0.1); ~RandShiftIntensity(0.1)
~RandAdjustContrast()
""")
# `I` is a PIL image, `N` an array and `X` a tensor.
OTHERS = rows("""
F.to_tensor(I); F.pil_to_tensor(I); F.to_pil_image(X); F.convert_image_dtype(X, torch.float64); F.resize(N, 8)
F.normalize(X, [0.5], [0.2]); F.resize(I, [5, 7]); F.center_crop(X, 8); F.rgb_to_grayscale(I); F.pad(I, 2)
T.Normalize([0.5] * 3, [0.5] * 3)(T.ToTensor()(I.convert("L"))); T.RandomCrop(28)(I); T.RandomCrop(28, 4)(I)
v2.Normalize((0.5, 0.5, 0.5), (1, 1, 1))(T.ToTensor()(I.convert("L"))); A.Compose([A.NoOp()])(N)
T.ToTensor()(N.astype(np.float64)); T.ToPILImage()(N.astype(np.float32) / 255); T.ToTensor()(I.convert("F"))
I.convert("RGBA"); I.convert("HSV"); I.resize((5, 7)); I.crop((0, 0, 4, 4)); I.rotate(9); I.transpose(2)
I.copy(); I.reduce(2); Image.fromarray(N); Image.new("L", (5, 7), 120); N[:, :, ::-1]; N[:8, :8, ::-1]
ImageOps.fit(I, (5, 7)); ImageOps.pad(I, (9, 9)); ImageOps.contain(I, (9, 9)); ImageOps.expand(I, 2)
ImageOps.crop(I, 2); ImageOps.exif_transpose(I); cv2.imread(PATH); cv2.imread(PATH, 0); cv2.resize(N, (5, 7))
cv2.imread(PATH, cv2.IMREAD_COLOR_RGB); cv2.imdecode(np.fromfile(PATH, "uint8"), cv2.IMREAD_COLOR)
cv2.cvtColor(N, cv2.COLOR_RGB2BGR); cv2.cvtColor(N, cv2.COLOR_RGB2GRAY); cv2.cvtColor(N, cv2.COLOR_RGB2HSV)
cv2.VideoCapture(PATH).read()[1]; torchvision.io.read_image(PATH); torchvision.io.decode_image(PATH, "GRAY")
timm.data.create_transform()(I); timm.data.create_transform(16, True, True)(I)
~timm.data.create_transform(16, True, no_aug=False)(I); timm.data.create_transform(16, normalize=False)(I)
timm.data.create_transform((3, 8, 8), mean=(0.5,) * 3, std=(0.5,) * 3)(X)
M.Compose([M.ToTensor()])(X); M.OneOf([M.Flip(0), M.Flip(1)])(X); M.Lambda(lambda image: image)(X)
keyed(M.Lambdad("image", lambda image: image), X); keyed(M.SelectItemsd("image"), X); M.LoadImage()(PATH)
keyed(M.DeleteItemsd("label"), X); keyed(M.CopyItemsd("image"), X)
M.Rand3DElastic((1, 2), (9, 20), 1.0)(X[None])
?M.RandSpatialCropSamples(8, 1)(X)[0]; ?M.RandWeightedCrop((8, 8))(X, X[:1])[0]
?M.RandCropByPosNegLabel(8)(X, X[:1] > 0.5)[0]; ?M.RandCropByLabelClasses(8, num_classes=2)(X, X[:1] > 0.5)[0]
I.crop((random.randint(0, 9), 0, 20, 20)); N[random.randint(0, 9) :, random.randint(0, 9) :]
F.rotate(I, random.uniform(0, 9)); F.crop(I, *T.RandomCrop.get_params(I, (8, 8)))
""")
BY_HAND = rows("""
np.fliplr(N); np.flipud(N); np.flip(N, 0); torch.fliplr(X); torch.flipud(X); torch.flip(X, [1]); N[:, ::-1]
cv2.flip(N, 1); ImageOps.mirror(I); ImageOps.flip(I); I.transpose(0); F.hflip(I); F.vflip(X); F.rotate(I, 9)
F.affine(I, 9, [0, 0], 1, [0]); F.crop(I, 0, 0, 8, 8); F.resized_crop(I, 0, 0, 8, 8, [4, 4])
~F.adjust_brightness(I, 1.2); ~F.adjust_contrast(I, 2); ~F.adjust_saturation(I, 2); ~F.adjust_hue(I, 0.2)
~F.adjust_gamma(I, 2)
""")
# Names that the installed versions have dropped, each with the step whose entry it shares.
FORMER = {
    "torchvision.transforms.": "Scale=Resize RandomSizedCrop=RandomResizedCrop",
    "torchvision.transforms.v2.": "ToImageTensor=ToImage ConvertDtype=ToDtype",
    "albumentations.": "Flip=ElasticTransform Cutout=CoarseDropout "
    "RandomBrightness=RGBShift RandomContrast=RGBShift",
    "monai.transforms.": "AddChannel=EnsureChannelFirst AsChannelFirst=EnsureChannelFirst",
}
BOXES = [
    "v2.SanitizeBoundingBoxes(labels_getter=None)",
    "v2.RandomIoUCrop()",
]


def marked(row, form):
    text = row.lstrip("~?")
    return row[: len(row) - len(text)] + form.format(text)


def spelled(row):
    letters = {"I": PIL, "N": SOURCES["numpy"], "X": SOURCES["floats"]}
    return re.sub(r'(?<![\w"])[INX](?![\w"])', lambda found: letters[found[0]], row)


def monai_steps():
    for row in MONAI:
        yield marked(row.replace('source_key="image"', ""), "M.{}(X)")
        yield marked(row.replace("(", 'd("image", ', 1), "keyed(M.{}, X)")


V1_STEPS = [marked(row, "T.{}").replace("X.", "T.") for row in TORCHVISION]
V2_STEPS = [marked(row, "v2.{}").replace("X.", "v2.") for row in TORCHVISION + V2]
A_STEPS = [marked(row, "A.{}") for row in ALBUMENTATIONS]
EXAMPLES = [
    *(f"{step}({source})" for step in V1_STEPS + V2_STEPS for source in SOURCES.values()),
    *(marked(step, "A.Compose([{}])(image=N)['image']") for step in A_STEPS),
    *(f"A.Compose([A.Resize(8, 8)])(image={letter})['image']" for letter in "IX"),
    *monai_steps(),
    *OTHERS,
    *BY_HAND,
    *(marked(row, "({} if random.random() < 0.5 else N)") for row in BY_HAND),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("images"))


@pytest.mark.parametrize("example", EXAMPLES, ids=[row.replace(PIL, "I") for row in EXAMPLES])
def test_an_example(example, folder):
    trial = Trial(spelled(example.lstrip("~?")), folder)
    if trial.is_said_to_raise:
        assert trial.raises(200)
        return
    assert not trial.raises(3)
    trial.check_result(keeps_colour="~" not in example[:2])
    if trial.is_said_to_vary:
        assert trial.varies(200)
    elif "?" not in example[:2]:
        assert not trial.varies(4)


@pytest.mark.parametrize("step", BOXES)
def test_steps_for_boxes_keep_the_image_as_it_is_believed(step, folder):
    trial = Trial(spelled(f"{step}(I)"), folder)
    boxes = "torchvision.tv_tensors.BoundingBoxes([[2, 2, 30, 22]], format='XYXY', canvas_size=(24, 32))"
    trial.expression = spelled(f"{step}(I, __import__('torchvision').{boxes.partition('.')[2]})[0]")
    trial.check_result(keeps_colour=True)
    assert trial.is_said_to_vary == trial.varies(30)


def test_a_batch_of_one_frame_keeps_its_order(folder):
    trial = Trial("T.ToTensor()(cv2.VideoCapture(PATH).read()[1])[None]", folder)
    assert trial.traits.image_format.order == "BGR"
    assert trial.run("flat.png")[0, :, 0, 0].argmax() == 2


def test_the_presets_of_all_weights(folder):
    models = pytest.importorskip("torchvision.models")
    for enum in {models.get_model_weights(name) for name in models.list_models(models)}:
        for version, weights in enum.__members__.items():
            trial = Trial(f"torchvision.models.{enum.__name__}.{version}.transforms()({PIL})", folder)
            real, image_format = weights.transforms(), trial.traits.image_format
            assert image_format.size in (None, tuple(real.crop_size * 2)), weights
            if image_format.levels:
                trial.check_result(keeps_colour=True)


def test_every_entry_has_an_example():
    prefixes = {"torchvision.transforms.v2": "v2", "torchvision.transforms": "T|F", "albumentations": "A"}
    prefixes |= {"monai.transforms": "M", "PIL": "Image|ImageOps", "cv2.im": "cv2", "torchvision.io": "io"}
    text = " ".join(EXAMPLES + BOXES)
    former = {pair.partition("=")[0] for pairs in FORMER.values() for pair in pairs.split()}
    lacking = []
    for name in [*ENTRIES.entries, *OPERATIONS]:
        alias = next((alias for prefix, alias in prefixes.items() if name.startswith(prefix)), None)
        last = name.rpartition(".")[2]
        if name.startswith("monai"):
            last = re.sub(r"(?<=[a-z0-9])(D|Dict)$", "d", last)
            last = last[:-1] if last[:-1] in {*former, "LoadImage"} or f"M.{last[:-1]}(" in text else last
        is_checked = (alias or name in OPERATIONS) and last not in {"*", *former}
        if is_checked and not re.search(rf"\b({alias or '.*'})\.(\w+\.)?{last}\(", text):
            lacking.append(name)
    assert lacking == []


def test_former_names_share_an_entry_that_has_an_example():
    for prefix, pairs in FORMER.items():
        for old, new in (pair.split("=") for pair in pairs.split()):
            assert vars(ENTRIES.get(prefix + old)) == vars(ENTRIES.get(prefix + new))


@pytest.mark.parametrize(
    "module", ["torchvision.transforms", "torchvision.transforms.v2", "albumentations", "monai.transforms"]
)
def test_a_public_transform_without_an_entry_is_unknown(module, folder):
    names = [name for name, value in vars(pytest.importorskip(module)).items() if inspect.isclass(value)]
    names = [name for name in names if name[0].isupper()]
    steps = {name: ENTRIES.get(f"{module}.{name}") for name in names}
    assert all(isinstance(step, Step) for step in steps.values())
    general = ENTRIES.get(f"{module}.NoSuchStep")
    uncovered = [name for name, step in steps.items() if step is general]
    print(f"{len(uncovered)} of {len(names)} have no entry:", *uncovered)
    alias = {"albumentations": "A", "monai.transforms": "M", "torchvision.transforms": "T"}.get(module, "v2")
    call = f"A.{uncovered[0]}()(image=N)['image']" if alias == "A" else f"{alias}.{uncovered[0]}()(N)"
    trial = Trial(spelled(call), folder)
    traits, image_format = trial.traits, trial.traits.image_format
    assert {
        traits.kind,
        traits.dtype,
        image_format.levels,
        image_format.channels,
        image_format.order,
        image_format.size,
    } == {None}
    assert not trial.is_said_to_raise and not trial.is_said_to_vary


def test_the_positional_arguments_of_torchvisions_datasets():
    datasets = pytest.importorskip("torchvision.datasets")
    for name, entry in ENTRIES.entries.items():
        if name.startswith("torchvision.datasets.*.") and isinstance(entry, Transforming):
            real = inspect.signature(getattr(datasets, name.rpartition(".")[2])).parameters
            # The second argument of EMNIST and QMNIST names a kind of data, whatever it is called.
            assert all(
                ours in (theirs, "kind") for ours, theirs in zip(entry.positional, real, strict=False)
            ), name


def random_pipeline(dice):
    steps = dice.choice([V1_STEPS, V1_STEPS, V2_STEPS, A_STEPS])
    alias = steps[0].partition(".")[0]
    conversions = [step for step in steps if re.match(r"\w+\.(To|PILTo|Normalize)", step)]
    chosen = [dice.choice(dice.choice([steps, conversions])).lstrip("~") for _ in range(dice.randint(1, 5))]
    pipeline = f"{alias}.Compose([{', '.join(chosen)}])"
    source = dice.choice([*SOURCES.values(), PIL, f'{PIL}.convert("L")'])
    if alias == "A":
        return f"{pipeline}(image={dice.choice([source, *[SOURCES['numpy']] * 3])})['image']"
    return f"{pipeline}({source})"


def test_random_pipelines_raise_whenever_dllint_says_so(folder):
    wrong, predicted, missed = [], 0, []
    for seed in range(COUNT):
        trial = Trial(random_pipeline(random.Random(seed)), folder)
        if trial.is_said_to_raise:
            predicted += 1
            wrong += [trial.expression] * (not trial.raises(300))
        elif trial.raises(6):
            missed.append(trial.expression)
    print(f"{COUNT} pipelines: {predicted} failures predicted, {len(wrong)} wrongly, {len(missed)} missed")
    assert wrong == []
    assert predicted >= 4 * len(missed), missed


def moves_pixels(step, library):
    """Whether, in some call, what is bright ends up elsewhere."""
    names = {}
    exec("import albumentations as A, numpy as np, torch\nfrom torchvision import transforms as T", names)
    exec("from torchvision.transforms import v2", names)
    np, made = names["np"], eval(step.lstrip("~?"), names)
    image = np.zeros((32, 32, 3), "uint8")
    image[3:14, 5:11] = 255
    results = [
        made(image=image)["image"] if library == "A" else np.array(made(names["T"].ToPILImage()(image)))
        for _ in range(40)
    ]
    return any(result.shape != image.shape or ((result > 0) != (image > 0)).any() for result in results)


def test_the_steps_that_a_mask_must_share_move_its_pixels():
    pytest.importorskip("albumentations"), pytest.importorskip("torchvision")
    from dllint.libraries.vision import albumentations, torchvision

    for table, steps, library in ((torchvision, V2_STEPS, "v2"), (albumentations, A_STEPS, "A")):
        examples = {
            name: [step for step in steps if f".{name}(" in step[: step.index("(") + 1]]
            for name in table.GEOMETRIC
        }
        # Two are former names, and one needs boxes.
        assert {name for name, found in examples.items() if not found} <= {
            "RandomSizedCrop",
            "Flip",
            "RandomIoUCrop",
        }
        still = [
            name
            for name, found in examples.items()
            if found and not any(moves_pixels(s, library) for s in found)
        ]
        assert still == []
