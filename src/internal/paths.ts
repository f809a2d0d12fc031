/** The path of a name below a folder. */
export const within = (folder: string, name: string): string => folder.replace(/\/*$/, "/") + name

/** A folder's path without the slashes at its end. */
export const withoutSlash = (folder: string): string => folder.replace(/\/+$/, "")
