// XXH3, 64 bits, with no seed, for inputs of at most 1,024 bytes: all that a feature's name can be.
// Written from the algorithm's specification, so that the client needs no dependency.

const SECRET = new DataView(
  Uint8Array.from(
    (
      "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671f" +
      "cb79e64eccc0e578825ad07dccff7221b8084674f743248ee03590e6813a264c" +
      "3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8" +
      "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364" +
      "eac5ac8334d3ebc3c581a0fffa1363eb170ddd51b7f0da49d316552629d4689e" +
      "2b16be587d47a1fc8ff8b8d17ad031ce45cb3a8f95160428afd7fbcabb4b407e"
    ).match(/../g),
    (pair) => parseInt(pair, 16),
  ).buffer,
);
const [P1, P2, P3] = [0x9e3779b185ebca87n, 0xc2b2ae3d27d4eb4fn, 0x165667b19e3779f9n];
const [P4, P5] = [0x85ebca77c2b2ae63n, 0x27d4eb2f165667c5n];
const [MX1, MX2] = [0x165667919e3779f9n, 0x9fb21c651e98df25n];

export const wrapped = (value) => BigInt.asUintN(64, value);

const long = (view, at) => view.getBigUint64(at, true);
const word = (view, at) => BigInt(view.getUint32(at, true));
const secret = (at) => long(SECRET, at);
const shifted = (value, by) => value ^ (value >> by);
const rotated = (value, by) => wrapped(value << by) | (value >> (64n - by));
const folded = (a, b) => wrapped(a * b) ^ ((a * b) >> 64n);
const avalanche = (sum) => shifted(wrapped(shifted(wrapped(sum), 37n) * MX1), 32n);

export function xxh3(text) {
  const bytes = new TextEncoder().encode(text);
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const [size, length] = [bytes.length, BigInt(bytes.length)];
  if (size <= 3) {
    const packed =
      bytes[size - 1] + size * 2 ** 8 + bytes[0] * 2 ** 16 + bytes[size >> 1] * 2 ** 24;
    const key = size ? BigInt(packed) ^ word(SECRET, 0) ^ word(SECRET, 4) : secret(56) ^ secret(64);
    return shifted(wrapped(shifted(wrapped(shifted(key, 33n) * P2), 29n) * P3), 32n);
  }
  if (size <= 8) {
    let key = (word(view, size - 4) | (word(view, 0) << 32n)) ^ secret(8) ^ secret(16);
    key = wrapped((key ^ rotated(key, 49n) ^ rotated(key, 24n)) * MX2);
    return shifted(wrapped((key ^ ((key >> 35n) + length)) * MX2), 28n);
  }
  if (size <= 16) {
    const low = long(view, 0) ^ secret(24) ^ secret(32);
    const high = long(view, size - 8) ^ secret(40) ^ secret(48);
    const swapped = view.getBigUint64(0) ^ SECRET.getBigUint64(24) ^ SECRET.getBigUint64(32);
    return avalanche(length + swapped + high + folded(low, high));
  }
  return size <= 240 ? medium(view, size, length * P1) : large(view, size, length * P1);
}

function medium(view, size, sum) {
  const mix = (at, key) =>
    folded(long(view, at) ^ secret(key), long(view, at + 8) ^ secret(key + 8));
  if (size <= 128) {
    for (let at = 0; 2 * at < size; at += 16)
      sum += mix(at, 2 * at) + mix(size - at - 16, 2 * at + 16);
    return avalanche(sum);
  }
  for (let at = 0; at < 128; at += 16) sum += mix(at, at);
  sum = avalanche(sum);
  for (let at = 128; at + 16 <= size; at += 16) sum += mix(at, at - 125);
  return avalanche(sum + mix(size - 16, 119));
}

function large(view, size, sum) {
  const lanes = [0xc2b2ae3dn, P1, P2, P3, P4, 0x85ebca77n, P5, 0x9e3779b1n];
  const stripe = (at, key) => {
    for (let lane = 0; lane < 8; lane++) {
      const data = long(view, at + 8 * lane);
      const keyed = data ^ secret(key + 8 * lane);
      lanes[lane ^ 1] += data;
      lanes[lane] += (keyed & 0xffffffffn) * (keyed >> 32n);
    }
  };
  for (let at = 0; at + 64 < size; at += 64) stripe(at, at / 8);
  stripe(size - 64, 121);
  const merged = lanes.map((lane, index) => wrapped(lane) ^ secret(11 + 8 * index));
  for (let lane = 0; lane < 8; lane += 2) sum += folded(merged[lane], merged[lane + 1]);
  return avalanche(sum);
}
