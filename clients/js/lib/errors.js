// The one class of error, told apart by its `code`.

export class DogvaneError extends Error {
  name = "DogvaneError";
  accepted = 0;

  constructor(code, message, details = {}) {
    super(message);
    Object.assign(this, { code }, details);
  }
}

export const invalid = (message) => new DogvaneError("invalid_input", message);

// A fault that the client found itself, worded as the server words them.
export function invalidSample(reason, row, feature) {
  const where = `sample ${row + 1}${feature === undefined ? "" : `, feature '${feature}'`}`;
  return new DogvaneError("invalid_sample", `${where}: ${reason}`, { reason, row, feature });
}

// Makes an error about a request that began at row `start` speak of the caller's whole input.
export const renumbering = (start) => (error) => {
  const place = /^sample (\d+)(?:, feature (['"])(.*?)\2(?=:))?[:,]? ?/.exec(error.message);
  if (error.status && place) {
    const [row, reason] = [start + Number(place[1]) - 1, error.message.slice(place[0].length)];
    Object.assign(error, { reason, row, feature: place[3] });
    const [before, after] = [`sample ${place[1]}`, `sample ${row + 1}`];
    error.stack = error.stack?.replace(before, after);
    error.message = error.message.replace(before, after);
  }
  throw error;
};
