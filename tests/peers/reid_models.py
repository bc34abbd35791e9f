"""The re-identification networks and losses in PyTorch, from a flat recipe and named tensors."""

from functools import reduce

import torch
import torch.nn.functional as F

PARTS = ("b1", "b2", "b3", "b21", "b22", "b31", "b32", "b33")
COMPARED = {
    "b1": ["b1"],
    "b2": ["b2"],
    "b3": ["b3"],
    "b2_stripes": ["b21", "b22"],
    "b3_stripes": ["b31", "b32", "b33"],
}


def flat(tree, prefix=""):
    if not isinstance(tree, dict):
        return {prefix[:-1]: tree}
    return {k: v for key in tree for k, v in flat(tree[key], f"{prefix}{key}.").items()}


class Network:
    """Bottleneck networks only. `used` names the tensors that a forward pass has read."""

    def __init__(self, recipe, tensors, training=True):
        self.get, self.tensors, self.training, self.used = recipe.get, tensors, training, set()

    def __getitem__(self, name):
        self.used.add(name)
        return self.tensors[name]

    def conv(self, name, x, stride=1, bias=False, dilation=1):
        weight = self[f"{name}.weight"]
        shift = self[f"{name}.bias"] if bias else None
        padding, groups = dilation * (weight.shape[-1] // 2), x.shape[1] // weight.shape[1]
        return F.conv2d(x, weight, shift, stride, padding, dilation, groups)

    def instance_norm(self, name, x):
        return F.instance_norm(x, weight=self[f"{name}.weight"], bias=self[f"{name}.bias"])

    def norm(self, name, x):
        key = "model.neck_norm" if "bottleneck" in name else "model.norm"
        kind = self.get(key, "batch")
        if kind == "group":
            groups = self.get(f"{key}_groups", 32)
            return F.group_norm(x, groups, self[f"{name}.weight"], self[f"{name}.bias"])
        learns = self.training and kind == "batch"
        fields = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(self[f"{name}.{field}"] for field in fields), learns)

    def ibn(self, name, x):
        half = x.shape[1] // 2
        halves = self.instance_norm(f"{name}.IN", x[:, :half]), self.norm(f"{name}.BN", x[:, half:])
        return torch.cat(halves, 1)

    def stem(self, conv, norm, x):
        x = self.norm(norm, self.conv(conv, x, 2)).relu()
        ceil = self.get("model.stem_pool") == "ceil"
        return F.max_pool2d(x, 3, 2, padding=0 if ceil else 1, ceil_mode=ceil)

    def block(self, name, x, stage, index, last_stride=1):
        stride = (1, 2, 2, last_stride)[stage] if index == 0 else 1
        first_norm = self.ibn if self.get("model.ibn") and stage < 3 else self.norm
        y = first_norm(f"{name}.bn1", self.conv(f"{name}.conv1", x)).relu()
        y = self.norm(f"{name}.bn2", self.conv(f"{name}.conv2", y, stride)).relu()
        y = self.norm(f"{name}.bn3", self.conv(f"{name}.conv3", y))
        if self.get("model.squeeze_excite"):
            hidden = F.linear(y.mean((2, 3)), self[f"{name}.se.fc.0.weight"]).relu()
            y = y * F.linear(hidden, self[f"{name}.se.fc.2.weight"]).sigmoid()[..., None, None]
        if index == 0:
            x = self.norm(f"{name}.downsample.1", self.conv(f"{name}.downsample.0", x, stride))
        return (x + y).relu()

    def non_local(self, name, x):
        """With the whole matrix of affinities, which Lockstep never forms."""
        theta, phi, g = (
            self.conv(f"{name}.{part}", x, bias=True).flatten(2) for part in ("theta", "phi", "g")
        )
        y = (theta.mT @ phi / g.shape[2]) @ g.mT
        y = y.reshape(len(x), 1, *x.shape[2:])
        return x + self.norm(f"{name}.W.1", self.conv(f"{name}.W.0", y, bias=True))

    def pool(self, name, x):
        kind = self.get("model.pool", "average")
        if kind.startswith("gem"):
            power = self[f"{name}.p"] if kind == "gem_trained" else 3
            return F.adaptive_avg_pool2d(x.clamp(min=1e-6) ** power, 1) ** (1 / power)
        pools = {"average": F.adaptive_avg_pool2d, "max": F.adaptive_max_pool2d}
        return sum(pools[part](x, 1) for part in kind.split("_"))

    def head(self, name, pooled, reduces):
        """The features for the classifier, those for pairs, and the classifier's weight."""
        x = self.conv(f"{name}.bottleneck.0", pooled) if reduces else pooled
        if self.get("model.neck", True):
            x = self.norm(f"{name}.bottleneck.{int(reduces)}", x)
        metric = x if self.get("model.metric_features") == "after" else pooled
        return x.flatten(1), metric.flatten(1), self[f"{name}.weight"]

    def pooling_head(self, name, x):
        pooled = self.pool(f"{name}.pool_layer", x)
        return self.head(name, pooled, bool(self.get("model.embedding")))

    def split_attention(self, name, x, dilation):
        x = self.norm(f"{name}.bn0", self.conv(f"{name}.conv", x, dilation=dilation)).relu()
        splits = x.unflatten(1, (2, -1))
        means = splits.sum(1).mean((2, 3), keepdim=True)
        hidden = self.norm(f"{name}.bn1", self.conv(f"{name}.fc1", means, bias=True)).relu()
        shares = self.conv(f"{name}.fc2", hidden, bias=True).unflatten(1, (2, -1)).softmax(1)
        return (splits * shares).sum(1)

    def resnest(self, x):
        for conv, norm, stride in ((0, "conv1.1", 2), (3, "conv1.4", 1), (6, "bn1", 1)):
            x = self.norm(f"backbone.{norm}", self.conv(f"backbone.conv1.{conv}", x, stride)).relu()
        x = F.max_pool2d(x, 3, 2, 1)
        for stage, stride in enumerate((1, 2, 2, self.get("model.last_stride", 1))):
            for i in range(self.get("model.blocks")[stage]):
                name = f"backbone.layer{stage + 1}.{i}"
                y = self.norm(f"{name}.bn1", self.conv(f"{name}.conv1", x)).relu()
                y = self.split_attention(f"{name}.conv2", y, 2 // stride if stage == 3 and i else 1)
                y = F.avg_pool2d(y, 3, stride, 1) if stage > 0 and i == 0 else y
                if i == 0:
                    x = F.avg_pool2d(x, stride, ceil_mode=True, count_include_pad=False)
                    x = self.norm(f"{name}.downsample.2", self.conv(f"{name}.downsample.1", x))
                x = (x + self.norm(f"{name}.bn3", self.conv(f"{name}.conv3", y))).relu()
        return x

    def unit(self, name, x):
        return self.norm(f"{name}.bn", self.conv(f"{name}.conv", x))

    def omni_scale(self, name, x, widens):
        def light(y, layer):
            y = self.conv(f"{name}.{layer}.conv2", self.conv(f"{name}.{layer}.conv1", y))
            return self.norm(f"{name}.{layer}.bn", y).relu()

        def gated(y):
            hidden = self.conv(f"{name}.gate.fc1", y.mean((2, 3), keepdim=True), bias=True)
            # Hidden from OurRectifiers, whose yardstick would be a single sum that may cancel.
            hidden = hidden.clamp(min=0)
            return y * self.conv(f"{name}.gate.fc2", hidden, bias=True).sigmoid()

        narrow = self.unit(f"{name}.conv1", x).relu()
        streams = [[f"conv2{letter}.{i}" for i in range(n)] for n, letter in enumerate("bcd", 2)]
        y = sum(gated(reduce(light, layers, narrow)) for layers in [["conv2a"], *streams])
        return self.unit(f"{name}.conv3", y) + (self.unit(f"{name}.downsample", x) if widens else x)

    def osnet(self, x):
        ibn, x = self.get("model.ibn"), self.conv("backbone.conv1.conv", x, 2)
        x = (self.instance_norm if ibn else self.norm)("backbone.conv1.bn", x)
        x = F.max_pool2d(x.relu(), 3, 2, 1)
        for stage in (2, 3, 4):
            for i in (0, 1):
                name = f"backbone.conv{stage}.{i}"
                x = self.omni_scale(name, x, i == 0)
                x = (self.instance_norm(f"{name}.IN", x) if ibn and stage == 2 else x).relu()
            if stage < 4:
                x = F.avg_pool2d(self.unit(f"backbone.conv{stage}.2.0", x).relu(), 2)
        return self.unit("backbone.conv5", x).relu()

    def baseline(self, x):
        family = self.get("model.backbone", "resnet50").rstrip("0123456789_x")
        return {"heads": self.pooling_head("heads", getattr(self, family)(x))}

    def resnet(self, x):
        x = self.stem("backbone.conv1", "backbone.bn1", x)
        counts = (0, 2, 9 if self.get("model.backbone") == "resnet101" else 3, 0)
        for stage, blocks in enumerate(self.get("model.blocks")):
            followed = list(range(blocks))[::-1][: counts[stage]][::-1]
            for i in range(blocks):
                name = f"backbone.layer{stage + 1}.{i}"
                x = self.block(name, x, stage, i, self.get("model.last_stride", 1))
                if self.get("model.non_local") and i in followed:
                    x = self.non_local(f"backbone.NL_{stage + 1}.{followed.index(i)}", x)
        return x

    def mgn_head(self, part, x):
        if self.get("model.architecture") == "mgn":
            return self.pooling_head(f"{part}_head", x)
        reduced = self.conv(f"{part}_pool.1", self.pool("b1_pool.0", x))
        return self.head(f"{part}_head", self.norm(f"{part}_pool.2", reduced).relu(), False)

    def mgn(self, x):
        blocks = self.get("model.blocks")
        x = self.stem("backbone.0", "backbone.1", x)
        for stage in (0, 1):
            for i in range(blocks[stage]):
                x = self.block(f"backbone.{stage + 4}.{i}", x, stage, i)
        trunk, maps = self.block("backbone.6", x, 2, 0), {}
        for count, branch in enumerate(PARTS[:3], 1):
            x, last_stride = trunk, self.get("model.last_stride", 1) if count == 1 else 1
            for i in range(1, blocks[2]):
                x = self.block(f"{branch}.0.{i - 1}", x, 2, i)
            for i in range(blocks[3]):
                x = self.block(f"{branch}.1.{i}", x, 3, i, last_stride)
            maps[branch] = x
            maps |= {f"{branch}{i}": rows for i, rows in enumerate(x.chunk(count, 2), 1)}
        return {part: self.mgn_head(part, maps[part]) for part in PARTS}

    def __call__(self, images):
        return self.mgn(images) if self.get("model.architecture") else self.baseline(images)


def circle_scores(cosines, margin):
    """As positives, and as negatives."""
    fixed = cosines.detach()
    return (
        (1 + margin - fixed).relu() * (cosines - 1 + margin),
        (fixed + margin).relu() * (cosines - margin),
    )


def distillation(pupil, teachers, temperature):
    """Half the sum of the two divergences, of logits without a margin."""

    def divergence(a, b):
        logs = (a / temperature).log_softmax(1), (b / temperature).log_softmax(1)
        return F.kl_div(*logs, reduction="batchmean", log_target=True)

    total = sum(divergence(pupil, other) + divergence(other, pupil) for other in teachers)
    return temperature**2 * total / 2 / len(teachers)


def pair_loss(kind, cosines, positive, negative, margin, gamma):
    if kind == "contrastive":
        pulled = (1 - cosines) * (positive & (cosines < 1 - 1e-5))
        return (pulled + cosines * (negative & (cosines > margin))).sum(1).mean()
    near, far = circle_scores(cosines, margin) if kind == "circle" else (cosines, cosines + margin)
    pull = (-gamma * near).masked_fill(~positive, -1e9).logsumexp(1)
    return F.softplus(pull + (gamma * far).masked_fill(~negative, -1e9).logsumexp(1)).mean()


class Objective:
    """Called once for each step, since it keeps the memory."""

    def __init__(self, recipe):
        self.get, self.step, self.memories = recipe.get, 0, {}

    def logits(self, features, weight, own):
        kind, margin = self.get("model.classifier"), self.get("model.classifier_margin")
        cosines = F.linear(F.normalize(features), F.normalize(weight))
        if kind == "cos":
            logits = torch.where(own, cosines - margin, cosines)
        elif kind == "arc":
            logits = torch.where(own, (cosines.acos() + margin).cos(), cosines)
        elif kind == "circle":
            logits = torch.where(own, *circle_scores(cosines, margin))
        else:
            logits = F.linear(features, weight)
        return self.get("model.classifier_scale", 1) * logits

    def on_classes(self, features, weight, labels):
        own = F.one_hot(labels, len(weight)).bool()
        logits = self.logits(features, weight, own)
        log_hit = logits.log_softmax(1)[own]
        hit = log_hit.exp()
        smoothing = torch.full_like(hit, self.get("loss.smoothing", 0))[:, None]
        if alpha := self.get("loss.adaptive_smoothing"):
            smoothing = alpha * hit.detach()[:, None]
        targets = torch.where(own, 1 - smoothing, smoothing / (len(weight) - 1))
        focal = -0.25 * (1 - hit) ** self.get("loss.focal.gamma", 2) * log_hit
        return (
            self.get("loss.cross_entropy.weight", 1) * F.cross_entropy(logits, targets)
            + self.get("loss.focal.weight", 0) * focal.mean()
        )

    def triplet(self, features, same):
        kind = self.get("loss.triplet.distance", "euclidean")
        x = features if kind == "euclidean" else F.normalize(features)
        if kind in ("euclidean", "unit"):
            distances = (x[:, None] - x[None]).square().sum(2).clamp_min(1e-12).sqrt()
        else:
            distances = (1 - x @ x.T) * (1 if kind == "cosine" else 2)
        if self.get("loss.triplet.mining") == "weighted":
            positive = (distances.masked_fill(~same, -torch.inf).softmax(1) * distances).sum(1)
            weights = (-distances).exp() * ~same
            negative = (weights * distances).sum(1) / (weights.sum(1) + 1e-6)
        else:
            positive = distances.masked_fill(~same, 0).amax(1)
            negative = distances.masked_fill(same, torch.inf).amin(1)
        gap, margin = positive - negative, self.get("loss.triplet.margin", 0.3)
        return (F.relu(gap + margin) if margin > 0 else F.softplus(gap)).mean()

    def memory(self, name, unit, labels):
        if self.step < self.get("loss.memory.start", 0):
            return 0
        batches = self.memories.setdefault(name, [])
        batches.append((unit.detach(), labels))
        kept, kept_labels = (
            torch.cat(column)[-self.get("loss.memory.size") :]
            for column in zip(*batches, strict=True)
        )
        same = labels[:, None] == kept_labels[None]
        itself = torch.eye(len(kept), dtype=torch.bool)[-len(unit) :]
        kind = self.get("loss.memory.kind", "contrastive")
        margin = self.get("loss.memory.margin", 0.5 if kind == "contrastive" else 0.25)
        return pair_loss(kind, unit @ kept.T, same & ~itself, ~same, margin, 32)

    def on_pairs(self, name, features, labels):
        same, unit = labels[:, None] == labels[None], F.normalize(features)
        loss = self.get("loss.triplet.weight", 1) * self.triplet(features, same)
        others = same & ~torch.eye(len(labels), dtype=torch.bool)
        for kind in ("circle", "cosface"):
            if weight := self.get(f"loss.{kind}.weight"):
                loss = loss + weight * pair_loss(kind, unit @ unit.T, others, ~same, 0.25, 128)
        if weight := self.get("loss.memory.weight"):
            loss = loss + weight * self.memory(name, unit, labels)
        return loss

    def __call__(self, heads, labels):
        compared = COMPARED if len(heads) > 1 else {"heads": ["heads"]}
        classes = [self.on_classes(x, weight, labels) for x, _, weight in heads.values()]
        pairs = [
            self.on_pairs(name, torch.cat([heads[part][1] for part in parts], 1), labels)
            for name, parts in compared.items()
        ]
        self.step += 1
        return sum(classes) / len(classes) + sum(pairs) / len(pairs)
