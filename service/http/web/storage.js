// What is kept on the phone. A browser that refuses leaves the page working, from memory.

// Services under two path prefixes of one host must not share a visit or a key.
const NAME = `riceleaf ${new URL(".", location.href).pathname}`;
const TABLES = ["photos", "plants"];

export const storage = { works: true, onFailure() {} };

function failed() {
  storage.works = false;
  storage.onFailure();
}

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open(NAME, 1);
  opening.onupgradeneeded = () => {
    for (const table of TABLES) opening.result.createObjectStore(table, { keyPath: "id" });
  };
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = reject;
});

/** Each transaction covers both tables, so that changes land in the order they were made. */
async function inTable(table, mode, act) {
  try {
    const transaction = (await database).transaction(TABLES, mode);
    const request = act(transaction.objectStore(table));
    transaction.commit?.();  // Or it would wait for the page, which may be closing.
    await new Promise((oncomplete, onabort) => Object.assign(transaction, { oncomplete, onabort }));
    return request.result;
  } catch {
    failed();
    return [];
  }
}

export const loadAll = (table) => inTable(table, "readonly", (rows) => rows.getAll());
export const save = (table, row) => inTable(table, "readwrite", (rows) => rows.put(row));
export const erase = (table, id) => inTable(table, "readwrite", (rows) => rows.delete(id));

export const settings = {};
try {
  Object.assign(settings, JSON.parse(localStorage.getItem(NAME)));
} catch {
  failed();
}

export function remember(changes) {
  Object.assign(settings, changes);
  try {
    localStorage.setItem(NAME, JSON.stringify(settings));
  } catch {
    failed();
  }
}
