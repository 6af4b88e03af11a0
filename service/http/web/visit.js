// A visit is a list of plants, and a plant is a set of photos with one answer.

import { erase, loadAll, remember, save, settings, storage } from "./storage.js";

export const visit = { plants: [], photos: [], undoable: [] };

let lastId = 0;
const newId = () => (lastId = Math.max(lastId + 1, Date.now() * 1000));

// Closing the page drops the writes that still wait, so removals are noted in the settings too.
const removedIds = () => settings.removed ?? [];
const idsOf = (rows) => rows.map(({ id }) => id);

function forgetRemovals(ids) {
  remember({ removed: removedIds().filter((id) => !ids.includes(id)) });
}

export async function loadVisit() {
  const removed = removedIds();
  for (const id of removed) erase("photos", id);
  const [plants, photos] = await Promise.all([loadAll("plants"), loadAll("photos")]);
  if (storage.works) forgetRemovals(removed);
  visit.plants.unshift(...plants);
  visit.photos.unshift(...photos);
  removeEmptyPlants();
}

export const photosOf = (plant) => visit.photos.filter((photo) => photo.plant === plant.id);

// A photo that the service will never read is settled too.
export const isSettled = (photo) => (photo.answer && !photo.stale) || photo.problem?.lasting;

export const answeredOf = (plant) => photosOf(plant).filter((photo) => photo.answer);

export const evidenceOf = (plant) => answeredOf(plant).map((photo) => photo.answer.evidence);

/** Null while any photo waits, since that one may be the sick leaf. */
export function answerOf(plant) {
  const answered = answeredOf(plant);
  if (!answered.length || !photosOf(plant).every((photo) => photo.answer || isSettled(photo))) {
    return null;
  }
  if (answered.length === 1) return { ...answered[0].answer, used: [0] };
  return String(plant.combined?.evidence) === String(evidenceOf(plant)) ? plant.combined : null;
}

/** Does nothing to a row that was removed while its answer was on the way. */
export function update(table, row, changes) {
  Object.assign(row, changes);
  return visit[table].includes(row) && save(table, row);
}

function insert(table, rows) {
  visit[table] = [...visit[table], ...rows].sort((a, b) => a.id - b.id);
  for (const row of rows) save(table, row);
}

function remove(table, rows) {
  visit[table] = visit[table].filter((row) => !rows.includes(row));
  for (const row of rows) erase(table, row.id);
}

function removeEmptyPlants() {
  const plants = visit.plants.filter((plant) => !photosOf(plant).length);
  remove("plants", plants);
  return plants;
}

function newPlant() {
  // A removed plant's number stays taken, since it may come back.
  const all = [...visit.plants, ...visit.undoable.flatMap((step) => step.plants)];
  const plant = { id: newId(), number: Math.max(0, ...all.map((each) => each.number)) + 1 };
  insert("plants", [plant]);
  return plant;
}

export function addPhotos(files, plantId) {
  if (!files.length) return;
  const plant = visit.plants.find(({ id }) => id === plantId) ?? newPlant();
  const photos = files.map((file) => ({ id: newId(), plant: plant.id, name: file.name, file }));
  insert("photos", photos);
}

/** They leave the phone's storage at once, and stay in memory for `undo`. */
export function removePhotos(photos) {
  remember({ removed: [...removedIds(), ...idsOf(photos)] });
  remove("photos", photos);
  const plants = removeEmptyPlants();
  const undo = () => {
    forgetRemovals(idsOf(photos));
    insert("plants", plants);
    insert("photos", photos);
  };
  visit.undoable.push({ text: "removed", count: photos.length, plants, undo });
}

export function separate(plant) {
  const moved = photosOf(plant).slice(1);
  for (const photo of moved) update("photos", photo, { plant: newPlant().id });
  const undo = () => {
    for (const photo of moved) update("photos", photo, { plant: plant.id });
    removeEmptyPlants();
  };
  visit.undoable.push({ text: "separated", plants: [], undo });
}

export const undo = () => visit.undoable.pop()?.undo();
